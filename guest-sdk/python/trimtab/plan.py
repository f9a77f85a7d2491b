"""What a reconciler returns."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, Self

from . import wire
from .context import Context
from .errors import printable
from .needs import Metric
from .objects import Condition, Key, Kind, Object, Target
from .requests import TIMEOUT, Request, write_request
from .wire import as_read, dumps, loads, write_target


class Plan:
    """Actions and an outcome. Each method adds to the plan, and returns it.

    The host checks all actions against the manifest, and then applies them in order, leaving out those that would
    change nothing. The first refused write ends the plan, and the key is tried again. An action takes its arguments as
    they are when it is added.
    """

    __slots__ = ("_actions", "_cx", "_keep_going", "_outcomes")

    def __init__(self, cx: Context) -> None:
        self._cx = cx
        self._actions: list[str] = []
        self._outcomes: list[object] = []
        self._keep_going = False

    def _add(self, action: str, members: dict[str, Any]) -> Self:
        self._actions.append(dumps({action: members}))
        return self

    def _documents(self) -> list[str]:
        is_plain = not self._keep_going and not self._outcomes
        return [
            "{}" if is_plain else dumps({"keepGoing": self._keep_going, "outcomes": self._outcomes}),
            *self._actions,
        ]

    def _become(self, documents: list[str]) -> Self:
        head = loads(documents[0])
        self._keep_going, self._outcomes = head.get("keepGoing", False), head.get("outcomes", [])
        self._actions = documents[1:]
        return self

    def _owned(self, obj: Object, owner: Object | None) -> list[Object]:
        return [obj] if owner is None else [loads(one) for one in self._cx._ask("owned", [as_read(owner), dumps(obj)])]

    def require_unchanged(self, target: Object | Target) -> Self:
        """Ends the plan unless a live read shows the same UID, generation and deletion state. It is no lock."""
        return self._add("requireUnchanged", {"target": write_target(target)})

    def apply(
        self,
        obj: Object,
        *,
        owner: Object | None = None,
        force: bool = True,
        manager: str | None = None,
        subresource: Literal["status"] | None = None,
    ) -> Self:
        """Server-side apply. `manager` tells apart several keys that apply to one object.

        `owner` becomes its controller, and lends it a namespace. While that owner is terminating, nothing is applied.
        """
        for one in self._owned(obj, owner):
            self._add("apply", _given(object=one, force=force, manager=manager, subresource=subresource))
        return self

    def create(self, obj: Object, *, owner: Object | None = None) -> Self:
        """For `generateName`, and for what is written once, such as a password. `owner` is as for `apply`."""
        for one in self._owned(obj, owner):
            self._add("create", {"object": one})
        return self

    def children(self, owner: Object, kinds: Iterable[Kind], wanted: Iterable[Object]) -> Self:
        """Applies each wanted object as a child of `owner`, and then deletes its other children of these kinds.

        It plans nothing for an owner that is terminating or released. It never adopts: a wanted name that belongs to
        an object that `owner` does not control is an error.
        """
        arguments = [as_read(owner), dumps([wire.write_kind(kind) for kind in kinds]), *map(dumps, wanted)]
        self._actions += self._cx._ask("children", arguments)
        return self

    def patch(
        self,
        target: Object | Target,
        body: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        format: Literal["merge", "json", "strategic"] = "merge",
        subresource: Literal["status", "scale"] | None = None,
        if_unchanged: bool = False,
    ) -> Self:
        """With `if_unchanged` it is refused atomically, and planned anew, if the object changed since it was read."""
        members = _given(body=body, format=format, subresource=subresource, ifUnchanged=if_unchanged)
        return self._add("patch", {"target": write_target(target), **members})

    def annotate(self, target: Object | Target, name: str, value: str | None) -> Self:
        """Sets one annotation, or removes it with `None`."""
        return self.patch(target, {"metadata": {"annotations": {name: value}}})

    def set_status(self, obj: Object, members: object, *, if_unchanged: bool = False) -> Self:
        """Replaces each member of status that this dictionary or dataclass has, and leaves the others.

        In a dictionary, `None` removes one. The policy must be handed those members.
        """
        self._actions += self._cx._ask("status", [as_read(obj), dumps(members), dumps(if_unchanged)])
        return self

    def delete(
        self,
        target: Object | Target,
        *,
        propagation: Literal["background", "foreground", "orphan"] = "background",
        grace: timedelta | None = None,
        if_unchanged: bool = False,
    ) -> Self:
        seconds = None if grace is None else max(0, math.ceil(grace.total_seconds()))
        members = _given(propagation=propagation, graceSeconds=seconds, ifUnchanged=if_unchanged)
        return self._add("delete", {"target": write_target(target), **members})

    def evict(self, pod: Object | Target) -> Self:
        """Deletes a Pod within its disruption budget."""
        return self._add("evict", {"target": write_target(pod)})

    def set_condition(self, target: Object | Target, condition: Condition) -> Self:
        """Changes this condition and no other."""
        return self._add("setCondition", {"target": write_target(target), **wire.write_condition(condition)})

    def set_condition_or_refusal(self, target: Object | Target, condition: Condition) -> Self:
        """Sets the condition if every write so far succeeds, and else sets it False with the refusal. Call it last."""
        arguments = [dumps(write_target(target)), dumps(wire.write_condition(condition)), *self._documents()]
        return self._become(self._cx._ask("conditionOrRefusal", arguments))

    def add_finalizer(self, target: Object | Target, name: str) -> Self:
        """`Finalizer` covers the whole life cycle."""
        return self._add("addFinalizer", {"target": write_target(target), "name": name})

    def remove_finalizer(self, target: Object | Target, name: str) -> Self:
        return self._add("removeFinalizer", {"target": write_target(target), "name": name})

    def notify(self, target: Object | Target, reason: str, message: str, *, warning: bool = False) -> Self:
        """A Kubernetes Event. Repeats are merged and rate-limited."""
        members = {"target": write_target(target), "warning": warning, "reason": reason, "message": message}
        return self._add("notify", members)

    def call(self, id: str, request: Request) -> Self:
        """Starts a request, unless the same one is pending under this id. The key is reconciled again when it ends.

        Delivery is at least once. `Calls` keeps the record.
        """
        return self._add("call", {"id": id, "request": write_request(request)})

    def exec(self, id: str, pod: Object, container: str, command: list[str], *, timeout: timedelta = TIMEOUT) -> Self:
        """Starts a command, which no shell reads. In all else it is like `call`."""
        request = {"pod": wire.write_key(Key.of(pod)), "container": container, "command": command}
        return self._add("exec", {"id": id, "request": {**request, "timeoutMs": wire.milliseconds(timeout)}})

    def forget(self, id: str) -> Self:
        """Cancels the call of this id, and drops its result."""
        return self._add("forget", {"id": id})

    def forget_all(self) -> Self:
        for id in self._cx.call_ids():
            self.forget(id)
        return self

    def count(self, counter: Metric, by: float = 1, /, **labels: str) -> Self:
        """Adds to a counter, unless the write before it was refused. So put it right after the write that it counts."""
        return self._add("count", {"name": counter.name, "labels": labels, "by": by})

    def gauge(self, gauge: Metric, value: float, /, **labels: str) -> Self:
        """Sets a gauge. The series ends with the first plan that leaves it out, unless that one asks for a retry."""
        return self._add("gauge", {"name": gauge.name, "labels": labels, "value": value})

    def extension(self, action: Mapping[str, Any]) -> Self:
        """An action newer than this SDK, in the form that test cases use."""
        self._actions.append(dumps(action))
        return self

    def keep_going(self) -> Self:
        """Goes on after a refused write. The key is still tried again, and `Context.refusals` then lists each one."""
        self._keep_going = True
        return self

    def requeue_after(self, delay: timedelta) -> Self:
        """Reconciles again after this long, or sooner if the plan already says so. A failure outranks a timer."""
        self._outcomes.append({"requeueAfterMs": wire.milliseconds(delay)})
        return self

    def retry(self, why: str) -> Self:
        """Applies the actions, and then counts as a failure that is tried again with backoff."""
        self._outcomes.append({"retry": printable(why)})
        return self

    def give_up(self, why: str) -> Self:
        """Applies the actions, and then counts as a failure that only a change can mend. A retry outranks it."""
        self._outcomes.append({"giveUp": printable(why)})
        return self

    def then(self, other: Plan) -> Self:
        """Appends another plan, and takes the more urgent outcome. Whether it keeps going stays as this one has it."""
        self._actions += other._actions
        self._outcomes += other._outcomes
        return self

    def is_empty(self) -> bool:
        return not self._actions


def _given(**members: object) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}
