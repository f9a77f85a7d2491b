"""Questions about many objects, which the host answers itself or in pages."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from . import wire
from .objects import Follow, Key, Kind, Object, join_path
from .selector import Selector

Scalar = str | int | float | bool
Labels = str | Selector | Mapping[str, str]

# Pages double, so that taking a few results is cheap and taking all is too.
_FIRST_PAGE = 16
_LARGEST_PAGE = 1024


def write_query(
    namespace: str | None, labels: Labels | None, owner: Object | None, fields: Mapping[str, Scalar] | None
) -> dict[str, Any]:
    query: dict[str, Any] = {}
    if owner is not None:
        query["ownerUid"] = owner["metadata"]["uid"]
        namespace = Key.of(owner).namespace if namespace is None else namespace
    if namespace is not None:
        query["namespace"] = namespace
    if labels is not None:
        query["labels"] = str(labels if isinstance(labels, str | Selector) else Selector.from_labels(labels))
    if fields:
        query["fields"] = [[path, _text(value)] for path, value in fields.items()]
    return query


def _text(value: Scalar) -> str:
    return value if isinstance(value, str) else wire.dumps(value)


@dataclass(frozen=True)
class Filter:
    """What `Search.filter` keeps. Combine them with `&`, `|` and `~`.

    A path may enter lists, as in `spec.containers[].image`, and a test passes if any value at the path does.
    """

    _document: dict[str, Any]

    @staticmethod
    def exists(path: str) -> Filter:
        return Filter({"exists": path})

    @staticmethod
    def equals(path: str, *values: Scalar) -> Filter:
        """A value at the path is one of these."""
        return Filter({"in": [path, [_text(value) for value in values]]})

    @staticmethod
    def greater(path: str, bound: float) -> Filter:
        return Filter({"greater": [path, bound]})

    @staticmethod
    def less(path: str, bound: float) -> Filter:
        return Filter({"less": [path, bound]})

    @staticmethod
    def item(path: str, test: Filter) -> Filter:
        """One item of the list at the path passes all of `test`, whose paths start at the item."""
        return Filter({"item": [path, test._document]})

    @staticmethod
    def ordinal(start: int = 0, stop: int = 2**64) -> Filter:
        """The name ends in digits, and their number is in `range(start, stop)`."""
        start = max(start, 0)
        return Filter({"ordinal": [start, stop - 1]}) if start < stop else Filter.any()

    @staticmethod
    def all(*filters: Filter) -> Filter:
        return Filter({"all": [one._document for one in filters]})

    @staticmethod
    def any(*filters: Filter) -> Filter:
        return Filter({"any": [one._document for one in filters]})

    @staticmethod
    def owned_by(owner: Object) -> Filter:
        return Filter.equals("metadata.ownerReferences[].uid", owner["metadata"]["uid"])

    @staticmethod
    def owner_kind(kind: Kind) -> Filter:
        return Filter.equals("metadata.ownerReferences[].kind", kind.kind)

    @staticmethod
    def finalizer(name: str) -> Filter:
        return Filter.equals("metadata.finalizers[]", name)

    @staticmethod
    def annotation(name: str, value: str) -> Filter:
        return Filter.equals(join_path(["metadata", "annotations", name]), value)

    @staticmethod
    def terminating() -> Filter:
        return Filter.exists("metadata.deletionTimestamp")

    def __and__(self, other: Filter) -> Filter:
        return Filter.all(self, other)

    def __or__(self, other: Filter) -> Filter:
        return Filter.any(self, other)

    def __invert__(self) -> Filter:
        return Filter({"not": self._document})

    def __bool__(self) -> bool:
        raise TypeError("combine filters with &, | and ~, since `and`, `or` and `not` would drop one")


@dataclass(frozen=True)
class Search:
    """A question about objects that may be too many to hold. `Context.search` starts one, and each step makes another.

    The host reads the objects once in a call, so all pages, counts and sums agree. Every path must be among the fields
    that the policy needs.
    """

    _ask: wire.Ask
    _kind: Kind
    _document: dict[str, Any]

    def _with(self, **members: object) -> Search:
        document = {name: value for name, value in (self._document | members).items() if value is not None}
        return Search(self._ask, self._kind, document)

    def name_prefix(self, prefix: str) -> Search:
        return self._with(query=self._document["query"] | {"namePrefix": prefix, "numbered": False})

    def numbered(self, prefix: str) -> Search:
        """Only names that are `prefix` and then digits."""
        return self._with(query=self._document["query"] | {"namePrefix": prefix, "numbered": True})

    def owner_kind(self, kind: Kind) -> Search:
        """Only objects with an owner of a kind of this name, in whichever group."""
        return self._with(query=self._document["query"] | {"ownerKind": kind.kind})

    def below(self, owner: Object, follow: Follow = "controller") -> Search:
        """Only objects from which a chain of owner references leads up to `owner`."""
        return self._with(below=_walk(owner, follow), above=None)

    def above(self, obj: Object, follow: Follow = "controller") -> Search:
        """Only objects to which a chain of owner references leads up from `obj`, which need not exist any more."""
        return self._with(above=_walk(obj, follow), below=None)

    def filter(self, test: Filter) -> Search:
        """Only objects that pass. Filters add up, and do not narrow what wakes the key."""
        earlier = self._document.get("filter", {"all": []})["all"]
        return self._with(filter={"all": [*earlier, test._document]})

    def order_by(self, *paths: str, descending: bool = False) -> Search:
        """Sorts by the greatest value at these paths. Ties, and a search with no order, go by key."""
        return self._with(order={"paths": paths, "descending": descending})

    def fields(self, *paths: str) -> Search:
        """Hands over only these fields and the identity of each object."""
        return self._with(fields=paths)

    def _arguments(self) -> list[str]:
        return [wire.dumps(wire.write_kind(self._kind)), wire.dumps(self._document)]

    def count(self) -> int:
        return int(self._ask("count", self._arguments())[0])

    def sum(self, *paths: str) -> float:
        """Of all values at these paths. A whole sum is an `int`, so it can go into a field that is one."""
        total = float(self._ask("sum", [*self._arguments(), wire.dumps(paths)])[0])
        return int(total) if total.is_integer() else total

    def keys(self, start: int = 0) -> Iterator[Key]:
        return (wire.read_key(wire.loads(text)) for text in self._pages("keys", start))

    def objects(self, start: int = 0) -> Iterator[Object]:
        """Holds one page at a time, and never fetches the results before `start`."""
        return map(wire.read, self._pages("objects", start))

    def _pages(self, question: str, start: int) -> Iterator[str]:
        arguments, limit = self._arguments(), _FIRST_PAGE
        while page := self._ask(question, [*arguments, str(start), str(limit)]):
            yield from page
            start, limit = start + len(page), min(2 * limit, _LARGEST_PAGE)


def _walk(start: Object, follow: Follow) -> dict[str, Any]:
    obj = wire.loads(wire.as_read(start))
    names = ("namespace", "name", "uid", "ownerReferences")
    metadata = {name: value for name, value in obj["metadata"].items() if name in names}
    return {"object": wire.write_kind(Kind.of(obj)) | {"metadata": metadata}, "follow": follow}
