"""What predicates and mappers are shown."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from . import wire
from .objects import Key, Kind, Object, join_path, lookup, split_path


class Event(NamedTuple):
    """A change to one object. No `before`: created, or there at start. No `after`: deleted, or left the selector."""

    kind: Kind
    key: Key
    before: Object | None
    after: Object | None

    @property
    def objects(self) -> list[Object]:
        """Each state that there is. A mapper answers for all of them."""
        return [obj for obj in (self.before, self.after) if obj is not None]

    @property
    def is_update(self) -> bool:
        return self.before is not None and self.after is not None

    def changed(self, path: str) -> bool:
        """Whether the value at this path differs. A creation or a deletion changes every field that there is."""
        return _difference(lookup(self.before, path), lookup(self.after, path), [], []) is not None

    def first_change(self, ignored: Iterable[str] = ()) -> str | None:
        """The first field that differs outside these paths."""
        names = _difference(self.before or {}, self.after or {}, [], [split_path(path) for path in ignored])
        return None if names is None else join_path(names)


def _difference(before: Any, after: Any, at: list[str], ignored: list[list[str]]) -> list[str] | None:
    if at in ignored:
        return None
    sides = [side for side in (before, after) if side is not None]
    # Where a map comes or goes, the path is that of the map, unless something in it is ignored.
    is_entered = len(sides) == 2 or any(path[: len(at)] == at for path in ignored)
    if not is_entered or not all(isinstance(side, dict) for side in sides):
        return None if before == after and isinstance(before, bool) == isinstance(after, bool) else at
    before, after = before or {}, after or {}
    for name in before | after:
        found = _difference(before.get(name), after.get(name), [*at, name], ignored)
        if found is not None:
            return found
    return None


def read_event(target: str, before: str, after: str) -> Event:
    kind, key = wire.read_target(wire.loads(target))
    return Event(kind, key, wire.read_optional(before), wire.read_optional(after))


class Changes(NamedTuple):
    """The watch events that were routed to a key, in order. Some may be missing unless it is `complete`."""

    events: list[Event]
    complete: bool


class Verdict(NamedTuple):
    """A predicate's answer, with the reason that `trimtab explain` shows."""

    is_keep: bool
    reason: str

    @staticmethod
    def keep(reason: str) -> Verdict:
        return Verdict(True, reason)

    @staticmethod
    def drop(reason: str) -> Verdict:
        return Verdict(False, reason)
