"""A policy's view of the world."""

import base64
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from . import wire
from .errors import Error
from .events import Changes, read_event
from .needs import Setup
from .objects import Condition, Follow, Key, Kind, Object, Target, is_terminating
from .requests import Polled, Progress, Request, read_answer, read_progress, write_request
from .search import Labels, Scalar, Search, write_query
from .wire import as_read, dumps, loads, write_kind

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Refusal(NamedTuple):
    """A write that the API server refused."""

    target: Target
    code: int
    reason: str
    message: str


class Context:
    """All that a policy can ask: objects, the time, randomness, and what became of its last plan.

    Reading a kind or a namespace that the manifest does not list ends the call, so a missing grant never looks like a
    missing object.
    """

    def __init__(self, ask: wire.Ask, setup: Setup) -> None:
        self.setup = setup
        self._ask = ask
        self._polls: dict[str, None] = {}

    def _objects(self, question: str, *arguments: str) -> list[Object]:
        return [wire.read(text) for text in self._ask(question, list(arguments))]

    def get(self, kind: Kind, key: Key | str) -> Object | None:
        """One object. The namespace is ignored where the kind is cluster-scoped."""
        found = self._objects("get", dumps(write_kind(kind)), dumps(wire.write_key(key)))
        return found[0] if found else None

    def require(self, kind: Kind, key: Key | str) -> Object:
        """One object, or an error that names it."""
        found = self.get(kind, key)
        if found is None:
            raise Error(f"{kind.kind} {key} does not exist")
        return found

    def find(
        self,
        kind: Kind,
        namespace: str | None = None,
        *,
        labels: Labels | None = None,
        owner: Object | None = None,
        fields: Mapping[str, Scalar] | None = None,
    ) -> list[Object]:
        """The objects that match all that is given, by namespace and then name.

        `labels` is text as `kubectl -l` takes it, a `Selector`, or the labels themselves. `owner` is named in any owner
        reference, and its namespace is the default. `fields` maps paths to values, where "" matches an absent field.
        """
        return self._objects("find", dumps(write_kind(kind)), dumps(write_query(namespace, labels, owner, fields)))

    def search(
        self,
        kind: Kind,
        namespace: str | None = None,
        *,
        labels: Labels | None = None,
        owner: Object | None = None,
        fields: Mapping[str, Scalar] | None = None,
    ) -> Search:
        """Starts a search among what `find` would return. Nothing is read until it is asked for a result."""
        return Search(self._ask, kind, {"query": write_query(namespace, labels, owner, fields)})

    def ancestors(self, obj: Object, kind: Kind, follow: Follow = "controller") -> list[Object]:
        """Every object of `kind` above this one, nearest first."""
        return self._objects("ancestors", as_read(obj), dumps(write_kind(kind)), dumps(follow))

    def ancestor(self, obj: Object, kind: Kind) -> Object | None:
        """The nearest object of `kind` up the chain of controllers."""
        return next(iter(self.ancestors(obj, kind)), None)

    def children(self, owner: Object, kind: Kind) -> list[Object]:
        """The objects of `kind` that `owner` controls."""
        return self._objects("dependents", as_read(owner), dumps(write_kind(kind)))

    def descendants(self, owner: Object, kind: Kind, follow: Follow = "controller") -> list[Object]:
        """Every object of `kind` below `owner`, nearest first. It does not look below those."""
        return self._objects("descendants", as_read(owner), dumps(write_kind(kind)), dumps(follow))

    def now(self) -> datetime:
        """In UTC, and the same throughout one call."""
        return EPOCH + timedelta(milliseconds=int(self._ask("now", [])[0]))

    def random(self, length: int) -> bytes:
        """Bytes fit for keys and passwords. They differ on each call, so write them once, with `Plan.create`."""
        return base64.b64decode(loads(self._ask("random", [dumps(length)])[0]))

    def random_text(self, length: int) -> str:
        """Random ASCII letters and digits, each equally likely."""
        text = ""
        while len(text) < length:
            text += "".join(filter(str.isalnum, (chr(byte & 0x7F) for byte in self.random(2 * length + 8))))
        return text[:length]

    def valid_condition(self, condition: Condition) -> Condition:
        """Makes the reason and the message fit `metav1.Condition`. Use it on words that come from elsewhere."""
        return wire.read_condition(loads(self._ask("validCondition", [dumps(wire.write_condition(condition))])[0]))

    # The rest is for reconcilers only.

    def released(self) -> bool:
        """Whether the object has left the `for` selector: let go of it, and destroy nothing."""
        return self._ask("released", []) == ["true"]

    def is_leaving(self, obj: Object) -> bool:
        """Whether the reconciled object is terminating or released, so that nothing should be made for it."""
        return is_terminating(obj) or self.released()

    def refusals(self) -> list[Refusal]:
        """The writes of this key's previous plan that the API server refused."""
        refusals = map(loads, self._ask("refusals", []))
        return [
            Refusal(wire.read_target(one["target"]), one["code"], one["reason"], one["message"]) for one in refusals
        ]

    def changes(self) -> Changes:
        """The events of the kinds in `Needs.changes`. Use them to report, never to decide what should exist."""
        head, *rest = self._ask("changes", [])
        return Changes([read_event(*rest[at : at + 3]) for at in range(0, len(rest), 3)], loads(head)["complete"])

    def progress(self, id: str) -> Progress:
        """How far this key's call or command of that id has come."""
        return read_progress(loads(self._ask("progress", [dumps(id)])[0]))

    def call_ids(self) -> list[str]:
        """The ids of this key's calls that are pending or have a result, in order."""
        return [loads(text) for text in self._ask("callIds", [])]

    def has_pending_calls(self) -> bool:
        return any(self.progress(id) == "pending" for id in self.call_ids())

    def poll(self, id: str, request: Request, every: timedelta) -> Polled | None:
        """Has the host send this request again and again, and tells how the last one ended, once one has.

        The key is reconciled again when the answer changes. The poll joins the plan that the reconciler returns, and
        ends with the first reconcile that does not ask for it, unless that one asks for a retry.
        """
        poll = {"id": id, "request": write_request(request), "everyMs": wire.milliseconds(every)}
        self._polls[dumps({"poll": poll})] = None
        found = self._ask("polled", [dumps(id)])
        if not found:
            return None
        polled = loads(found[0])
        times = [timedelta(milliseconds=polled[name]) for name in ("ageMs", "unchangedMs", "failingMs")]
        return Polled(read_answer(polled["last"]), *times)
