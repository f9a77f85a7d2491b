"""A context for tests."""

import copy
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Literal, Self

from .. import dispatch, wire
from ..admission import Mutation, Ruling, User
from ..context import EPOCH, Context, Refusal
from ..events import Verdict
from ..needs import Setup
from ..objects import Key, Kind, Object, Target
from ..plan import Plan
from ..policy import Converter, KeyReconciler, Mapper, Mutator, Policy, Predicate, Validator
from ..requests import Failed, Output, Polled, Progress, Response, write_body
from ..wire import dumps, loads
from . import host
from .planned import Planned

Change = tuple[Object | None, Object | None]


class FakeContext(Context):
    """Answers from these objects as the host would, and applies nothing.

    `reconcile`, `filter`, `keys`, `validate`, `mutate` and `convert` run a role, with the objects cut down to the
    policy's needs. What the policy raises reaches the test. The context can also be handed to a function of yours.
    An object with no UID gets one that follows from its kind and key.

    `primary` is the `for` kind. `readable` lists the kinds that may be read, and by default all may. `calls` and `polls`
    are by id, and `changes` are pairs of an object before and after.
    """

    def __init__(
        self,
        objects: Iterable[Object] = (),
        *,
        now: datetime = datetime(2026, 1, 1, tzinfo=UTC),
        seed: int = 0,
        primary: Kind | None = None,
        readable: Iterable[Kind] | None = None,
        released: bool = False,
        refusals: Iterable[Refusal] = (),
        calls: Mapping[str, Progress] | None = None,
        polls: Mapping[str, Polled] | None = None,
        changes: Iterable[Change] | None = None,
    ) -> None:
        self._seed = [seed]
        self._world: dict[str, Any] = {
            "objects": list(objects),
            "nowMs": wire.milliseconds(now - EPOCH),
            "released": released,
            "refusals": [one._asdict() | {"target": wire.write_target(one.target)} for one in refusals],
            "calls": {id: _write_progress(one) for id, one in (calls or {}).items() if one != "unsent"},
            "polls": {id: _write_polled(one) for id, one in (polls or {}).items()},
        }
        if readable is not None:
            self._world["readable"] = [wire.write_kind(kind) for kind in readable]
        if changes is not None:
            self._world["changes"] = [{"before": before, "after": after} for before, after in changes]
        super().__init__(self._answer, Setup(for_kind=primary, readable=self._readable([primary] if primary else [])))

    def _answer(self, name: str, arguments: list[str]) -> list[str]:
        results = host.ask(self._world | {"seed": self._seed[0]}, name, arguments)
        self._seed[0] += name == "random"
        return results

    def _readable(self, others: list[Kind]) -> list[Kind]:
        if "readable" in self._world:
            return [Kind.of(kind) for kind in self._world["readable"]]
        changed = [obj for change in self._world.get("changes", []) for obj in change.values() if obj is not None]
        return list(dict.fromkeys([*map(Kind.of, self._world["objects"] + changed), *others]))

    def _copy(self) -> Self:
        cx = copy.copy(self)
        cx._world, cx._polls, cx._ask = dict(self._world), {}, cx._answer
        return cx

    def _configured(self, policy: Policy, role: str, primary: Kind | None, shown: list[Kind]) -> Self:
        cx = self._copy()
        readable = self._readable(shown + ([primary] if primary else []))
        filtered = shown if role == "predicate" else []
        cx.setup = Setup(
            roles=[role], for_kind=primary, shown=shown, filtered=filtered, watched=readable, readable=readable
        )
        answer = loads(dispatch.answer(policy, cx.setup))
        cx._world |= {name: answer[name] for name in ("needs", "metrics") if name in answer}
        return cx

    def show(self, obj: Object) -> Object:
        """The object as a policy would be handed it, with its UID."""
        return wire.read(self._ask("show", [dumps(obj)])[0])

    def owned(self, owner: Object, obj: Object) -> Object:
        """A copy of `obj` that `owner` controls, to put in a test's cluster. The owner may be terminating."""
        living = copy.deepcopy(owner)
        living["metadata"].pop("deletionTimestamp", None)
        result: Object = loads(self._ask("owned", [wire.as_read(self.show(living)), dumps(obj)])[0])
        return result

    def finish(self, plan: Plan) -> Planned:
        """A plan that a function of yours made, as the host reads it."""
        return self._finish(plan._documents())

    def _finish(self, documents: list[str]) -> Planned:
        head, *actions = map(loads, self._ask("finish", documents))
        return Planned(actions, head["keepGoing"], head["outcome"])

    def reconcile(self, policy: KeyReconciler, obj: Object) -> Planned:
        """Reconciles this object, which joins the others or takes the place of its namesake."""
        cx = self._copy()
        cx._world["objects"] = [one for one in self._world["objects"] if Target.of(one) != Target.of(obj)] + [obj]
        cx.setup = Setup(for_kind=Kind.of(obj))
        return cx.reconcile_key(policy, Key.of(obj))

    def reconcile_key(self, policy: KeyReconciler, key: Key | str) -> Planned:
        """The policy is handed an object only if there is one of the `primary` kind."""
        primary = self.setup.for_kind
        cx = self._configured(policy, "reconciler", primary, [])
        obj = cx.get(primary, key) if primary else None
        arguments = [dumps(wire.write_key(key)), "null" if obj is None else wire.as_read(obj)]
        return cx._finish(dispatch.FUNCTIONS["reconcile"](policy, cx, arguments))

    def _event(self, policy: Policy, role: str, before: Object | None, after: Object | None) -> tuple[Self, list[str]]:
        target = _target_of(before, after)
        cx = self._configured(policy, role, self.setup.for_kind, [target.kind])
        states = ["null" if obj is None else wire.as_read(cx.show(obj)) for obj in (before, after)]
        return cx, [dumps(wire.write_target(target)), *states]

    def filter(self, policy: Predicate, *, before: Object | None = None, after: Object | None = None) -> Verdict:
        cx, arguments = self._event(policy, "predicate", before, after)
        states = [loads(text) for text in arguments[1:]]
        for state in filter(None, states):
            state["metadata"].pop("resourceVersion", None)
        if states[0] == states[1]:
            return Verdict.drop("none of the fields that it needs changed")
        [(answer, reason)] = loads(dispatch.FUNCTIONS["filter"](policy, cx, arguments)[0]).items()
        return Verdict(answer == "keep", reason)

    def keys(self, policy: Mapper, *, before: Object | None = None, after: Object | None = None) -> list[str]:
        """As text, sorted, and each once."""
        cx, arguments = self._event(policy, "mapper", before, after)
        keys = [wire.read_key(loads(text)) for text in dispatch.FUNCTIONS["keys"](policy, cx, arguments)]
        namespaces = {Key.of(obj).namespace for obj in self._world["objects"] if Kind.of(obj) == self.setup.for_kind}
        return sorted({key.name if namespaces == {None} else str(key) for key in keys})

    def validate(
        self,
        policy: Validator,
        obj: Object | None,
        *,
        old: Object | None = None,
        user: User | None = None,
        dry_run: bool = False,
        subresource: tuple[Kind, str] | None = None,
        operation: Literal["CONNECT"] | None = None,
    ) -> Ruling:
        """A create, or with `old` an update, or with only `old` a delete. `subresource` is a kind and a name."""
        cx = self._configured(policy, "validator", self.setup.for_kind, [])
        arguments = _admission(obj, old, user, dry_run, subresource, operation)
        ruling = loads(dispatch.FUNCTIONS["validate"](policy, cx, arguments)[0])
        if "denial" not in ruling:
            return Ruling(warnings=ruling["warnings"])
        causes = [(cause["field"], cause["message"]) for cause in ruling["denial"]["causes"]]
        return Ruling(ruling["denial"]["message"] or (None if causes else ""), causes, ruling["warnings"])

    def mutate(
        self,
        policy: Mutator,
        obj: Object,
        *,
        old: Object | None = None,
        user: User | None = None,
        dry_run: bool = False,
        subresource: tuple[Kind, str] | None = None,
    ) -> Mutation:
        """A create, or with `old` an update."""
        cx = self._configured(policy, "mutator", self.setup.for_kind, [])
        head, result = dispatch.FUNCTIONS["mutate"](policy, cx, _admission(obj, old, user, dry_run, subresource, None))
        return Mutation(loads(result), loads(head)["warnings"])

    def convert(self, policy: Converter, obj: Object, api_version: str) -> Object:
        cx = self._configured(policy, "converter", self.setup.for_kind, [])
        cx._world["readable"] = []
        result: Object = loads(dispatch.FUNCTIONS["convert"](policy, cx, [dumps(api_version), dumps(obj)])[0])
        return result | {"apiVersion": api_version}


def _target_of(before: Object | None, after: Object | None) -> Target:
    obj = after or before
    if obj is None:
        raise ValueError("there must be an object, before or after")
    return Target.of(obj)


def _admission(
    obj: Object | None,
    old: Object | None,
    user: User | None,
    dry_run: bool,
    subresource: tuple[Kind, str] | None,
    operation: str | None,
) -> list[str]:
    target, user = _target_of(old, obj), user or User()
    admission = wire.write_target(Target(subresource[0], target.key) if subresource else target) | {
        "subresource": subresource[1] if subresource else None,
        "operation": operation or ("CREATE" if old is None else "DELETE" if obj is None else "UPDATE"),
        "user": {"username": user.name, "uid": user.uid, "groups": user.groups, "extra": user.extra},
        "dryRun": dry_run,
    }
    return [dumps(admission), dumps(obj), dumps(old)]


def _write_progress(progress: Progress) -> object:
    if isinstance(progress, Response):
        return {"answered": {"status": progress.status, "headers": progress.headers, "body": write_body(progress.body)}}
    if isinstance(progress, Output):
        streams = {"stdout": write_body(progress.stdout), "stderr": write_body(progress.stderr)}
        return {"exited": {"exitCode": progress.exit_code, "truncated": progress.truncated, **streams}}
    return {"failed": progress.cause} if isinstance(progress, Failed) else progress


def _write_polled(polled: Polled) -> object:
    times = {"ageMs": polled.age, "unchangedMs": polled.unchanged_for, "failingMs": polled.failing_for}
    return {"last": _write_progress(polled.last)} | {name: wire.milliseconds(time) for name, time in times.items()}
