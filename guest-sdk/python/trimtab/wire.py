"""The documents that pass between the SDK and the host, which trimtab's docs/dispatch.md describes."""

import _json
import json
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from .objects import Condition, Key, Kind, Object, Target
from .parsing import to_json

Ask = Callable[[str, list[str]], list[str]]
"""Puts a question to the host, and raises `Error` where the host returns one."""

# `json.dumps` makes one of these on each call, which costs more than writing a small document. It refuses NaN.
_encode = _json.make_encoder(None, to_json, _json.encode_basestring_ascii, None, ":", ",", False, False, False)
_decode = json.JSONDecoder().raw_decode
_MICROSECOND = timedelta(microseconds=1)


def dumps(value: object) -> str:
    return "".join(_encode(value, 0))


def loads(text: str) -> Any:
    return _decode(text.lstrip())[0]


class _Read(dict[str, Any]):
    """An object with the text that it came from, so the shared logic sees it as it was, however it is edited."""

    __slots__ = ("text",)
    text: str


def read(text: str) -> Object:
    obj = _Read(loads(text))
    obj.text = text
    return obj


def read_optional(text: str) -> Object | None:
    return None if text == "null" else read(text)


def as_read(obj: Object) -> str:
    if not isinstance(obj, _Read):
        raise TypeError("this takes an object that the policy was handed or has read, and not a copy or a new one")
    return obj.text


def write_kind(kind: Kind) -> dict[str, Any]:
    return {"apiVersion": kind.api_version, "kind": kind.kind}


def write_key(key: Key | str) -> object:
    if isinstance(key, str):
        return key
    namespace, name = key
    if not namespace:
        return f"/{name}" if "/" in name else name
    return {"namespace": namespace, "name": name} if "/" in namespace else f"{namespace}/{name}"


def read_key(key: Any) -> Key:
    return Key.parse(key) if isinstance(key, str) else Key(key.get("namespace") or None, key["name"])


def write_target(target: Target | Object) -> dict[str, Any]:
    kind, key = Target.of(target)
    return {"apiVersion": kind.api_version, "kind": kind.kind, "key": write_key(key)}


def read_target(target: dict[str, Any]) -> Target:
    return Target(Kind.of(target), read_key(target["key"]))


def write_condition(condition: Condition) -> dict[str, Any]:
    if condition.status is not None and not isinstance(condition.status, bool):
        raise TypeError("a condition's status is True, False or None")
    status = "Unknown" if condition.status is None else str(condition.status)
    return {"type": condition.type, "status": status, "reason": condition.reason, "message": condition.message}


def read_condition(condition: dict[str, Any]) -> Condition:
    status = {"True": True, "False": False, "Unknown": None}[condition["status"]]
    return Condition(condition["type"], status, condition["reason"], condition.get("message", ""))


def milliseconds(duration: timedelta) -> int:
    """A time that has passed already is 0."""
    return max(0, duration // _MICROSECOND // 1000)
