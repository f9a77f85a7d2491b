"""Between JSON and dataclasses."""

import dataclasses
import enum
import functools
import types
import typing
from datetime import datetime, timedelta
from fractions import Fraction
from typing import Any, Literal, NamedTuple, TypeVar

from .errors import Error
from .objects import Kind
from .selector import Selector
from .units import format_duration, format_quantity, format_time, parse_duration, parse_quantity

T = TypeVar("T")

_SCALARS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", type(None): "null"}


class Member(NamedTuple):
    name: str
    type: Any
    required: bool


@functools.cache
def members_of(cls: type) -> dict[str, Member]:
    """The fields of a dataclass, by their names in JSON. Any other class has none."""
    if not dataclasses.is_dataclass(cls):
        return {}
    hints, members = typing.get_type_hints(cls), {}
    for field in dataclasses.fields(cls):
        if field.init:
            first, *rest = field.name.split("_")
            name = field.metadata.get("name") or first + "".join(word.capitalize() for word in rest)
            required = field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
            members[name] = Member(field.name, hints[field.name], required)
    return members


def parse(cls: type[T], value: object, *, strict: bool = False, path: str = "") -> T:
    """Reads JSON into a dataclass, or raises an `Error` that names the field. With `strict`, an unknown key is one.

    The field `max_size` is the key `maxSize`, unless it is a `field(metadata={"name": ...})`. A field may be a
    scalar, a list, a dict, a union, a `Literal`, an enum, a dataclass, `Any`, a `Kind`, a `Selector`, a `datetime`,
    a `timedelta` for a duration, or a `Fraction` for a quantity.
    """
    result: T = _read(cls, value, strict, path)
    return result


def _refuse(path: str, why: object) -> Error:
    return Error(f"{path}: {why}" if path else str(why))


def _read(hint: Any, value: Any, strict: bool, path: str) -> Any:
    if hint is Any or hint is object:
        return value
    if isinstance(hint, type) and hint in _SCALARS:
        if hint is float and type(value) is int:
            return float(value)
        return _expect(value, hint, _SCALARS[hint], path)
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return _read_union(parts, value, strict, path)
    if origin is Literal:
        return _choose({choice: choice for choice in parts}, value, path)
    if origin in (list, set, frozenset) or (origin is tuple and parts[1:] == (...,)):
        items = enumerate(_expect(value, list, "a list", path))
        return origin(_read(parts[0] if parts else Any, item, strict, f"{path}[{at}]") for at, item in items)
    if origin is dict:
        entries = _expect(value, dict, "a map", path).items()
        return {key: _read(parts[1] if parts else Any, item, strict, _below(path, key)) for key, item in entries}
    if hint is Kind:
        return Kind(**vars(read_class(_Kind, value, strict, path)))
    if hint in (Selector, datetime, timedelta, Fraction):
        try:
            return _read_text(hint, value)
        except (Error, ValueError, TypeError, AttributeError) as error:
            raise _refuse(path, error) from None
    if isinstance(hint, type) and issubclass(hint, enum.Enum):
        return _choose({choice.value: choice for choice in hint}, value, path)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return read_class(hint, value, strict, path)
    raise TypeError(f"{path}: {hint} cannot be read from JSON")


@dataclasses.dataclass
class _Kind:
    api_version: str
    kind: str


def _below(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _expect(value: Any, cls: type, name: str, path: str) -> Any:
    # The value is never quoted, since it may be a secret.
    if not isinstance(value, cls) or (cls is int and isinstance(value, bool)):
        raise _refuse(path, f"expected {name}")
    return value


def _choose(choices: dict[Any, Any], value: Any, path: str) -> Any:
    for written, choice in choices.items():
        if type(written) is type(value) and written == value:
            return choice
    raise _refuse(path, f"expected one of {', '.join(map(str, choices))}")


def _read_union(hints: tuple[Any, ...], value: Any, strict: bool, path: str) -> Any:
    if value is None and type(None) in hints:
        return None
    errors = []
    for hint in hints:
        try:
            if hint is not type(None):
                return _read(hint, value, strict, path)
        except Error as error:
            errors.append(str(error))
    raise Error(", or ".join(errors))


def _read_text(hint: type, value: Any) -> object:
    if hint is Fraction:
        return parse_quantity(value)
    if hint is Selector:
        return Selector.parse(value if isinstance(value, dict) else _expect(value, str, "a label selector", ""))
    if hint is timedelta:
        return parse_duration(_expect(value, str, "a duration such as 5s", ""))
    time = datetime.fromisoformat(_expect(value, str, "a time", ""))
    if time.utcoffset() is None:
        raise Error("expected a time with a zone, such as 2026-01-01T00:00:00Z")
    return time


def read_class(cls: type[T], value: object, strict: bool, path: str) -> T:
    given, members, arguments = _expect(value, dict, "a map", path), members_of(typing.cast(type, cls)), {}
    for key in given:
        if strict and key not in members:
            known = f"expected one of {', '.join(members)}" if members else "there are no fields"
            raise _refuse(path, f"unknown field `{key}`, {known}")
    for key, member in members.items():
        if key in given:
            arguments[member.name] = _read(member.type, given[key], strict, _below(path, key))
        elif member.required and type(None) in typing.get_args(member.type):
            arguments[member.name] = None
        elif member.required:
            raise _refuse(path, f"missing field `{key}`")
    return cls(**arguments)


def to_json(value: object) -> object:
    """The reverse of `parse`, one level at a time, for what `json` cannot write. A field that is `None` is left out."""
    if isinstance(value, datetime):
        return format_time(value)
    if isinstance(value, timedelta):
        return format_duration(value)
    if isinstance(value, Fraction):
        return format_quantity(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Selector):
        return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {key: getattr(value, member.name) for key, member in members_of(type(value)).items()}
        return {key: _kind_or(field) for key, field in fields.items() if field is not None}
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def _kind_or(value: object) -> object:
    """`json` would write a `Kind` as the tuple that it is."""
    if isinstance(value, list):
        return [_kind_or(item) for item in value]
    return _Kind(*value) if isinstance(value, Kind) else value
