"""Objects, and how they are addressed."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from .errors import Error

Object = dict[str, Any]
"""A Kubernetes object, as its JSON."""

Follow = Literal["controller", "all"]
"""Which owner references a walk follows."""


class Key(NamedTuple):
    """A unit of work, and an object's address within its kind. It is written `namespace/name`, or `name`."""

    namespace: str | None
    name: str

    @staticmethod
    def of(obj: Object) -> Key:
        metadata = obj["metadata"]
        return Key(metadata.get("namespace") or None, metadata.get("name", ""))

    @staticmethod
    def parse(key: Key | str) -> Key:
        if isinstance(key, Key):
            return key
        namespace, slash, name = key.partition("/")
        return Key(namespace or None, name) if slash else Key(None, key)

    def sibling(self, name: str) -> Key:
        """Another name in this namespace. A slash in it is part of the name, so a user's text cannot leave it."""
        return Key(self.namespace, name)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Kind(NamedTuple):
    """A kind as a manifest names it, such as `Kind("apps/v1", "Deployment")`."""

    api_version: str
    kind: str

    @staticmethod
    def of(obj: Mapping[str, Any]) -> Kind:
        """That of an object, or of an owner reference."""
        return Kind(obj["apiVersion"], obj["kind"])

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def new(self, key: Key | str = "", /, *, metadata: Mapping[str, Any] | None = None, **members: Any) -> Object:
        """An object of this kind. Leave out the name where `metadata` has `generateName`."""
        namespace, name = Key.parse(key)
        address = {"name": name} if name else {}
        if namespace:
            address["namespace"] = namespace
        return {
            "apiVersion": self.api_version,
            "kind": self.kind,
            "metadata": {**address, **(metadata or {})},
        } | members

    def __str__(self) -> str:
        return f"{self.api_version} {self.kind}"


class Target(NamedTuple):
    """An object by its address. It must be one that this call read, or that an earlier action wrote."""

    kind: Kind
    key: Key

    @staticmethod
    def of(target: Target | Object) -> Target:
        return target if isinstance(target, Target) else Target(Kind.of(target), Key.of(target))

    def __str__(self) -> str:
        return f"{self.kind.kind} {self.key}"


@dataclass(frozen=True)
class Condition:
    """One entry of `status.conditions`. A status of `None` is Unknown. The host keeps the last two fields."""

    type: str
    status: bool | None
    reason: str
    message: str = ""
    observed_generation: int | None = None
    last_transition_time: datetime | None = None


def condition_of(obj: Object, type: str) -> Condition | None:
    for entry in lookup(obj, "status.conditions", []):
        if entry.get("type") == type:
            since = entry.get("lastTransitionTime")
            return Condition(
                type,
                {"True": True, "False": False}.get(entry.get("status")),
                entry.get("reason", ""),
                entry.get("message", ""),
                entry.get("observedGeneration"),
                datetime.fromisoformat(since) if since else None,
            )
    return None


def is_terminating(obj: Object) -> bool:
    return obj["metadata"].get("deletionTimestamp") is not None


def controller_of(obj: Object) -> dict[str, Any] | None:
    """The owner reference that controls."""
    return next((one for one in obj["metadata"].get("ownerReferences") or [] if one.get("controller")), None)


def is_controlled_by(obj: Object, *, owner: Object) -> bool:
    reference = controller_of(obj)
    return reference is not None and reference["uid"] == owner["metadata"]["uid"]


def secret_data(entries: Mapping[str, str | bytes]) -> dict[str, str]:
    """A Secret's `data`, in base64."""
    raw = {name: value.encode() if isinstance(value, str) else value for name, value in entries.items()}
    return {name: base64.b64encode(value).decode() for name, value in raw.items()}


def secret_text(secret: Object, name: str) -> str:
    """One entry of a Secret's `data`, as text."""
    value = (secret.get("data") or {}).get(name)
    if value is None:
        raise Error(f"{Target.of(secret)} has no entry {name}")
    try:
        return base64.b64decode(value, validate=True).decode()
    except ValueError:
        raise Error(f"the entry {name} of {Target.of(secret)} is not text") from None


_PLAIN_NAME = re.compile(r'[^."\[\]]+')
_NAME = re.compile(rf'{_PLAIN_NAME.pattern}|"(?:[^"\\]|\\.)*"')


def split_path(path: str) -> list[str]:
    names = _NAME.findall(path)
    if not names or ".".join(names) != path:
        raise ValueError(f'`{path}` is not a field path such as spec.replicas or metadata.labels."example.com/a"')
    return [json.loads(name) if name[0] == '"' else name for name in names]


def join_path(names: Iterable[str]) -> str:
    return ".".join(name if _PLAIN_NAME.fullmatch(name) else json.dumps(name, ensure_ascii=False) for name in names)


def lookup(obj: Object | None, path: str, default: Any = None) -> Any:
    """The value at a dotted path, or `default` where it is absent or null. A name that holds a dot is quoted."""
    value: Any = obj
    for name in split_path(path):
        value = value.get(name) if isinstance(value, dict) else None
    return default if value is None else value
