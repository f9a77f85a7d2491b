"""How the manifest wires a policy, and what the policy asks of the host in return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from . import wire
from .errors import PermanentError
from .objects import Kind

Verb = Literal["apply", "create", "patch", "delete", "evict", "status", "scale", "finalizers", "own"]


@dataclass(frozen=True, kw_only=True)
class Setup:
    """How the manifest wires this policy."""

    roles: Sequence[str] = ()
    """Of `predicate`, `mapper`, `reconciler`, `validator`, `mutator` and `converter`."""
    for_kind: Kind | None = None
    shown: Sequence[Kind] = ()
    """The kinds whose events it gets."""
    filtered: Sequence[Kind] = ()
    """Those of them for which it is a predicate."""
    watched: Sequence[Kind] = ()
    """The kinds under `for` and `watches`."""
    readable: Sequence[Kind] = ()
    uncached: Sequence[Kind] = ()
    """The readable kinds that it may `get` but not `find`."""
    namespaces: dict[Kind, list[str]] = field(default_factory=dict)
    """For the readable kinds that the manifest bounds."""

    @property
    def primary(self) -> Kind:
        """The `for` kind, or an error that says that the policy needs one."""
        if self.for_kind is None:
            raise PermanentError("this policy needs a controller with `for`")
        return self.for_kind


def read_setup(given: dict[str, Any]) -> Setup:
    def kinds(name: str) -> list[Kind]:
        return [Kind.of(entry) for entry in given.get(name) or []]

    return Setup(
        roles=given["roles"],
        for_kind=Kind.of(given["for"]) if given.get("for") else None,
        shown=kinds("shown"),
        filtered=kinds("filtered"),
        watched=kinds("watched"),
        readable=kinds("readable"),
        uncached=kinds("uncached"),
        namespaces={Kind.of(one): one["namespaces"] for one in given.get("readable") or [] if one.get("namespaces")},
    )


@dataclass(frozen=True)
class Metric:
    """A counter or a gauge. The host adds the labels `controller`, `namespace` and `name`."""

    name: str
    type: Literal["counter", "gauge"]
    help: str
    labels: Sequence[str] = ()

    @staticmethod
    def counter(name: str, help: str, *labels: str) -> Metric:
        """Its name must end in `_total`."""
        return Metric(name, "counter", help, labels)

    @staticmethod
    def gauge(name: str, help: str, *labels: str) -> Metric:
        return Metric(name, "gauge", help, labels)


@dataclass
class _Need:
    fields: list[str] | None = None
    whole: bool = False
    changes: bool = False
    verbs: list[Verb] = field(default_factory=list)


class Needs:
    """The kinds, fields and verbs that a policy depends on. A manifest that does not grant them is refused on load."""

    def __init__(self) -> None:
        """Whole objects of every readable kind, and no verb."""
        self._kinds: dict[Kind, _Need] = {}
        self._metrics: list[Metric] = []
        self._owner_chains = False
        self._nothing_else = False

    def _of(self, kind: Kind) -> _Need:
        return self._kinds.setdefault(kind, _Need())

    def fields(self, kind: Kind, *paths: str) -> Self:
        """Only these fields of `kind`, and its identity. **Any other is absent, and its changes wake nothing.**"""
        need = self._of(kind)
        need.fields = [*(need.fields or []), *paths]
        return self

    def whole(self, kind: Kind) -> Self:
        """Whole objects of `kind`, whatever else is said."""
        self._of(kind).whole = True
        return self

    def verbs(self, kind: Kind, *verbs: Verb) -> Self:
        self._of(kind).verbs.extend(verbs)
        return self

    def changes(self, kind: Kind) -> Self:
        """The events of `kind` that are routed to a key, for `Context.changes`."""
        self._of(kind).changes = True
        return self

    def metrics(self, *metrics: Metric) -> Self:
        """The counters and gauges that plans may use."""
        self._metrics.extend(metrics)
        return self

    def owner_chains(self) -> Self:
        """The owner references of every readable kind, which owner walks follow."""
        self._owner_chains = True
        return self

    def nothing_else(self) -> Self:
        """Only the identity of each readable kind for which neither `fields` nor `whole` is named."""
        self._nothing_else = True
        return self

    def _answer(self, setup: Setup) -> dict[str, Any]:
        unnamed = {kind: _Need() for kind in setup.readable if self._nothing_else and kind not in self._kinds}
        needs = []
        for kind, need in (self._kinds | unnamed).items():
            entry = wire.write_kind(kind) | {"verbs": need.verbs}
            if not need.whole and (need.fields is not None or self._nothing_else):
                entry["fields"] = (need.fields or []) + (["metadata.ownerReferences"] if self._owner_chains else [])
            if need.changes:
                entry["changes"] = True
            needs.append(entry)
        return {"needs": needs, "metrics": self._metrics} if self._metrics else {"needs": needs}
