"""Joins the policy to the host's interface. Only the import of `PolicyClass` is yours to change."""

import json
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import predicate, reconciler
from wit_world.imports import attempt, host, types

from budget import Budget as PolicyClass
from trimtab import Event, Key, Kind, Object, Plan, Policy

METHODS = {"predicate": "filter", "mapper": "keys", "reconciler": "reconcile"}
policy = Policy({})


class Host:
    def get(self, kind: Kind, key: Key) -> Object | None:
        return parse(host.get(types.Kind(*kind), types.Key(*key)))

    def find(
        self,
        kind: Kind,
        namespace: str | None = None,
        labels: str | None = None,
        owner_uid: str | None = None,
        fields: dict[str, str] | None = None,
    ) -> list[Object]:
        query = host.Query(namespace, labels, owner_uid, list((fields or {}).items()))
        try:
            return [json.loads(text) for text in host.find(types.Kind(*kind), query)]
        except Err as error:
            raise ValueError(error.value) from None

    def now(self) -> datetime:
        return datetime.fromtimestamp(host.now_ms() / 1000, UTC)

    def released(self) -> bool:
        return attempt.released()


def parse(text: str | None) -> Object | None:
    return None if text is None else json.loads(text)


def event_of(event: types.Event) -> Event:
    kind, key = Kind(event.kind.api_version, event.kind.kind), Key(event.key.namespace, event.key.name)
    return Event(kind, key, parse(event.before), parse(event.after))


def describe(error: Exception) -> str:
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    return f"{type(error).__name__}: {error} ({frame.f_code.co_filename.rpartition('/')[2]}:{line})"


@contextmanager
def flushed() -> Iterator[None]:
    """Hands what was printed to this call's log."""
    try:
        yield
    finally:
        sys.stdout.flush()


class Setup(exports.Setup):
    def configure(self, context: str) -> str:
        global policy
        given = json.loads(context)
        for role, method in METHODS.items():
            if role in given["roles"] and getattr(PolicyClass, method) is getattr(Policy, method):
                raise Err(f"it is not a {role}: {PolicyClass.__name__} has no method `{method}`")
        try:
            policy = PolicyClass(given["config"])
            return json.dumps({"needs": policy.needs()})
        except Exception as error:
            raise Err(describe(error)) from error


class Predicate(exports.Predicate):
    def filter(self, event: types.Event) -> predicate.Verdict:
        try:
            with flushed():
                keep, reason = policy.filter(Host(), event_of(event))
        except Exception as error:
            raise Err(describe(error)) from error
        return predicate.Verdict_Keep(reason) if keep else predicate.Verdict_Drop(reason)


class Mapper(exports.Mapper):
    def keys(self, event: types.Event) -> list[types.Key]:
        try:
            with flushed():
                return [types.Key(*key) for key in policy.keys(Host(), event_of(event))]
        except Exception as error:
            raise Err(describe(error)) from error


class Reconciler(exports.Reconciler):
    def reconcile(self, key: types.Key, object: str | None) -> reconciler.Plan:
        try:
            with flushed():
                return plan_of(policy.reconcile(Host(), Key(key.namespace, key.name), parse(object)))
        except Exception as error:  # noqa: BLE001 - the host reports it, and tries again
            return plan_of(Plan().retry(describe(error)))


def plan_of(plan: Plan) -> reconciler.Plan:
    outcome: reconciler.Outcome = reconciler.Outcome_Done()
    match plan.outcome:
        case timedelta() as delay:
            outcome = reconciler.Outcome_RequeueAfterMs(max(0, delay // timedelta(milliseconds=1)))
        case ("retry", why):
            outcome = reconciler.Outcome_Retry(why)
        case ("give-up", why):
            outcome = reconciler.Outcome_GiveUp(why)
    actions: list[reconciler.Action] = [reconciler.Action_Extension(json.dumps(one)) for one in plan.actions]
    return reconciler.Plan(actions, plan.keep_going, outcome)
