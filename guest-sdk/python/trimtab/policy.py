"""The classes that a policy derives from, one for each role."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from .admission import Admission, Mutation, Ruling
from .context import Context
from .events import Event, Verdict
from .needs import Needs, Setup
from .objects import Key, Object
from .plan import Plan


class Policy(ABC):
    """Make it a dataclass, whose fields `parse` reads from the manifest's `config`. An unknown key is refused.

    Each call finds the policy as it was read, and nothing of any other call. These methods run only when the manifest
    loads, where an exception refuses it.
    """

    def check(self, setup: Setup) -> None:
        """Raises if the settings or the wiring are wrong."""

    def needs(self, setup: Setup) -> Needs:
        """By default it is handed whole objects, and asks for no grant."""
        return Needs()

    def crds(self) -> list[dict[str, Any]]:
        """The kinds that it owns, which `trimtab crd` prints, in the form that `configure` in the WIT describes."""
        return []


class Predicate(Policy):
    @abstractmethod
    def filter(self, cx: Context, event: Event, /) -> Verdict:
        """Decides whether an event matters. An exception keeps it."""


class Mapper(Policy):
    @abstractmethod
    def keys(self, cx: Context, event: Event, /) -> Iterable[Key]:
        """The keys to reconcile, for both states of the object. An exception is tried again."""


class KeyReconciler(Policy):
    @abstractmethod
    def reconcile_key(self, cx: Context, key: Key, obj: Object | None, /) -> Plan:
        """Plans for a key. `obj` is `None` once it is gone, and in a controller without `for`."""


class Reconciler(KeyReconciler):
    @abstractmethod
    def reconcile(self, cx: Context, obj: Object, /) -> Plan:
        """States what should be true for an object of the `for` kind, while it exists. An exception is tried again."""

    def reconcile_key(self, cx: Context, key: Key, obj: Object | None, /) -> Plan:
        return Plan(cx) if obj is None else self.reconcile(cx, obj)


class Validator(Policy):
    @abstractmethod
    def validate(self, cx: Context, request: Admission, /) -> Ruling:
        """Allows or denies a request. After an exception, the manifest's `failurePolicy` decides."""


class Mutator(Policy):
    @abstractmethod
    def mutate(self, cx: Context, request: Admission, obj: Object, /) -> Object | Mutation:
        """Returns all of `obj`, which it may edit. It may be handed its own result, and must then change nothing."""


class Converter(Policy):
    @abstractmethod
    def convert(self, cx: Context, obj: Object, api_version: str, /) -> Object:
        """Returns `obj` in another version, and may read nothing. The host sets `apiVersion`."""
