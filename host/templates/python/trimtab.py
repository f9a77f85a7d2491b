"""What a policy is handed and what it returns. Plain Python, so tests need no WebAssembly."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple, Protocol

Object = dict[str, Any]


class Key(NamedTuple):
    namespace: str | None
    name: str

    @staticmethod
    def of(obj: Object) -> Key:
        return Key(obj["metadata"].get("namespace"), obj["metadata"]["name"])


class Kind(NamedTuple):
    api_version: str
    kind: str

    def new(self, key: Key, **members: Any) -> Object:
        metadata = {"name": key.name} | ({"namespace": key.namespace} if key.namespace else {})
        return {"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata, **members}

    def need(self, fields: list[str] | None = None, verbs: list[str] | None = None) -> Object:
        """An entry of `Policy.needs`. Without `fields`, objects are handed over whole."""
        return {"apiVersion": self.api_version, "kind": self.kind, "fields": fields, "verbs": verbs}


class Event(NamedTuple):
    """No `before`: created, or there at start. No `after`: deleted, or left the selector."""

    kind: Kind
    key: Key
    before: Object | None
    after: Object | None


class Verdict(NamedTuple):
    keep: bool
    reason: str


class Context(Protocol):
    """The cluster, as far as the manifest lets the policy see it."""

    def get(self, kind: Kind, key: Key) -> Object | None: ...

    def find(
        self,
        kind: Kind,
        namespace: str | None = None,
        labels: str | None = None,
        owner_uid: str | None = None,
        fields: dict[str, str] | None = None,
    ) -> list[Object]: ...

    def now(self) -> datetime: ...

    def released(self) -> bool:
        """Whether the reconciled object still exists but has left the `for` selector."""
        ...


def owned_by(owner: Object, child: Object) -> Object:
    """`child`, with `owner` as its controller."""
    reference = {name: owner[name] for name in ("apiVersion", "kind")}
    reference |= {name: owner["metadata"][name] for name in ("name", "uid")}
    reference |= {"controller": True, "blockOwnerDeletion": True}
    return child | {"metadata": child["metadata"] | {"ownerReferences": [reference]}}


def is_controlled_by(owner: Object, child: Object) -> bool:
    references = child["metadata"].get("ownerReferences", [])
    return any(one.get("controller") and one["uid"] == owner["metadata"]["uid"] for one in references)


@dataclass
class Plan:
    """Actions, in the form that test cases use. The host checks them all before it applies any."""

    actions: list[Object] = field(default_factory=list)
    keep_going: bool = False
    outcome: timedelta | tuple[Literal["retry", "give-up"], str] | None = None

    def add(self, action: str, target: Object | None = None, **members: Any) -> Plan:
        """Any action by name, such as `plan.add("addFinalizer", obj, name="example.com/cleanup")`."""
        if target is not None:
            key = Key.of(target)
            address = {"namespace": key.namespace or "", "name": key.name}
            members["target"] = {"apiVersion": target["apiVersion"], "kind": target["kind"], "key": address}
        self.actions.append({action: members})
        return self

    def apply(self, obj: Object) -> Plan:
        return self.add("apply", object=obj, force=True)

    def create(self, obj: Object) -> Plan:
        return self.add("create", object=obj)

    def patch(self, target: Object, merge: Object) -> Plan:
        return self.add("patch", target, body=merge)

    def set_status(self, target: Object, status: Object) -> Plan:
        return self.add("patch", target, subresource="status", body={"status": status})

    def set_condition(self, target: Object, name: str, status: bool | None, reason: str, message: str = "") -> Plan:
        text = "Unknown" if status is None else str(status)
        return self.add("setCondition", target, type=name, status=text, reason=reason, message=message)

    def delete(self, target: Object) -> Plan:
        return self.add("delete", target)

    def notify(self, target: Object, reason: str, message: str, warning: bool = False) -> Plan:
        return self.add("notify", target, warning=warning, reason=reason, message=message)

    def requeue_after(self, delay: timedelta) -> Plan:
        self.outcome = delay
        return self

    def retry(self, why: str) -> Plan:
        self.outcome = ("retry", why)
        return self

    def give_up(self, why: str) -> Plan:
        self.outcome = ("give-up", why)
        return self


class Policy:
    """Override the method of each role that the manifest gives it. An exception is reported and tried again."""

    def __init__(self, config: Object) -> None:
        """An exception here refuses the manifest on load."""

    def needs(self) -> list[Object]:
        return []

    def filter(self, cx: Context, event: Event) -> Verdict:
        raise NotImplementedError

    def keys(self, cx: Context, event: Event) -> list[Key]:
        raise NotImplementedError

    def reconcile(self, cx: Context, key: Key, obj: Object | None) -> Plan:
        """`obj` is None once it is gone, and in a controller without `for`."""
        raise NotImplementedError
