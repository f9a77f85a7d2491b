"""Looking into a plan from a test."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from .. import wire
from ..needs import Metric
from ..objects import Condition, Key, Kind, Object, Target
from ..requests import Peer, Request, Tls, read_body


@dataclass(frozen=True)
class Planned:
    """A plan as the host reads it. The actions and the outcome have the form that test cases use."""

    actions: list[dict[str, Any]]
    keep_going: bool
    outcome: Any
    """`"done"`, `{"requeueAfterMs": n}`, `{"retry": cause}` or `{"giveUp": cause}`."""

    def of(self, *names: str) -> list[dict[str, Any]]:
        """The members of each action that has one of these names, such as `notify` or `exec`."""
        return [members for action in self.actions for name, members in action.items() if name in names]

    def applied(self, kind: Kind, key: Key | str) -> Object:
        """The object that is applied last under this address. The test fails if there is none."""
        target = Target(kind, Key.parse(key))
        found: list[Object] = [one["object"] for one in self.of("apply") if Target.of(one["object"]) == target]
        if not found:
            raise AssertionError(f"{target} is not applied by {self}")
        return found[-1]

    def created(self, kind: Kind) -> list[Object]:
        return [one["object"] for one in self.of("create") if Kind.of(one["object"]) == kind]

    def deleted(self, kind: Kind) -> list[str]:
        """The keys that are deleted or evicted, as text."""
        targets = [wire.read_target(one["target"]) for one in self.of("delete", "evict")]
        return [str(target.key) for target in targets if target.kind == kind]

    def condition(self, obj: Object, type: str) -> Condition:
        """The condition of this type that is set last. The test fails if there is none."""
        found = [one for one in self.of("setCondition") if _is_for(one, obj) and one["type"] == type]
        if not found:
            raise AssertionError(f"{type} is not set on {Target.of(obj)} by {self}")
        return wire.read_condition(found[-1])

    def patched(self, obj: Object) -> Object:
        """A copy of the object after the plan's merge patches, conditions and finalizers."""
        result: Object = wire.loads(wire.dumps(obj))
        for name, members in (entry for action in self.actions for entry in action.items()):
            if not _is_for(members, obj):
                continue
            if name == "patch":
                if members.get("format", "merge") != "merge":
                    raise AssertionError("only a merge patch can be previewed")
                result = _merged(result, members["body"])
            elif name == "setCondition":
                conditions = (result.get("status") or {}).get("conditions") or []
                others = [one for one in conditions if one["type"] != members["type"]]
                condition = wire.write_condition(wire.read_condition(members))
                result = _merged(result, {"status": {"conditions": [*others, condition]}})
            elif name in ("addFinalizer", "removeFinalizer"):
                names = [one for one in result["metadata"].get("finalizers") or [] if one != members["name"]]
                names += [members["name"]] if name == "addFinalizer" else []
                result = _merged(result, {"metadata": {"finalizers": names or None}})
        return result

    def notices(self) -> list[tuple[str, str]]:
        """The reason and the message of each Kubernetes Event."""
        return [(one["reason"], one["message"]) for one in self.of("notify")]

    def calls(self) -> dict[str, Request]:
        """By id. A body is bytes here, however it was given."""
        return {one["id"]: _read_request(one["request"]) for one in self.of("call")}

    def polls(self) -> dict[str, Request]:
        return {one["id"]: _read_request(one["request"]) for one in self.of("poll")}

    def execs(self) -> dict[str, list[str]]:
        """Each command, by id."""
        return {one["id"]: one["request"]["command"] for one in self.of("exec")}

    def forgotten(self) -> list[str]:
        return [one["id"] for one in self.of("forget")]

    def counted(self, counter: Metric, /, **labels: str) -> float:
        return sum(float(one["by"]) for one in self.of("count") if _is_series(one, counter, labels))

    def gauged(self, gauge: Metric, /, **labels: str) -> float | None:
        values = [float(one["value"]) for one in self.of("gauge") if _is_series(one, gauge, labels)]
        return values[-1] if values else None


def _is_for(members: dict[str, Any], obj: Object) -> bool:
    return "target" in members and wire.read_target(members["target"]) == Target.of(obj)


def _is_series(members: dict[str, Any], metric: Metric, labels: dict[str, str]) -> bool:
    return bool(members["name"] == metric.name and members.get("labels", {}) == labels)


def _merged(value: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    result = dict(value) if isinstance(value, dict) else {}
    for name, change in patch.items():
        if change is None:
            result.pop(name, None)
        else:
            result[name] = _merged(result.get(name), change)
    return result


def _read_request(request: dict[str, Any]) -> Request:
    tls = request.get("tls")
    if tls is not None:
        tls = Tls(ca=tls.get("ca"), identity=tls.get("identity"), server_name=tls.get("serverName"))
    return Request(
        request["method"],
        Peer(request["peer"]),
        request["path"],
        headers=[(name, value) for name, value in request.get("headers", [])],
        body=read_body(request.get("body")),
        tls=tls,
        timeout=timedelta(milliseconds=request["timeoutMs"]),
    )
