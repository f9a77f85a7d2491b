"""Fills the interpreter's caches at build time. What a call fills is lost when the instance is put back."""

import dataclasses
from contextlib import suppress
from datetime import datetime, timedelta
from types import ModuleType

from ..calls import CallRecord
from ..context import Context
from ..events import Event, Verdict
from ..kinds import POD
from ..objects import Condition, Key, Object, condition_of, lookup
from ..parsing import members_of, parse
from ..plan import Plan
from ..policy import Mapper, Predicate, Reconciler
from ..wire import dumps
from .imports import project_modules

_POD = dumps(POD.new("a/b", metadata={"uid": "1"}, spec={"priority": 1}))
_TARGET = dumps({"apiVersion": "v1", "kind": "Pod", "key": "a/b"})
CALLS = {"filter": [_TARGET, _POD, _POD], "keys": [_TARGET, "null", _POD], "reconcile": ['"a/b"', _POD]}


def ask(name: str, arguments: list[str]) -> list[str]:
    return ["0"] if name == "now" else [_POD]


class Exercise(Predicate, Mapper, Reconciler):
    """Goes along the SDK's common paths, so that the interpreter specialises them. It runs none of the project's."""

    def filter(self, cx: Context, event: Event) -> Verdict:
        return Verdict.keep("") if event.changed("spec") else Verdict.drop("")

    def keys(self, cx: Context, event: Event) -> list[Key]:
        return [Key.of(cx.ancestor(obj, POD) or obj) for obj in event.objects]

    def reconcile(self, cx: Context, obj: Object) -> Plan:
        key = Key.of(obj)
        child = POD.new(key.name, spec=lookup(obj, "spec"))
        cx.require(POD, key)
        cx.find(POD, key.namespace, labels="a=b")
        cx.is_leaving(obj)
        cx.now()
        parse(CallRecord, {"name": "", "id": "", "state": "Done", "failures": 1})
        plan = Plan(cx).children(obj, [POD], [child]).apply(child, owner=obj).delete(obj).annotate(obj, "a", "b")
        plan.set_status(obj, {}).set_condition(obj, condition_of(obj, "Ready") or Condition("Ready", True, "Up"))
        return plan.requeue_after(timedelta(seconds=1))


def read_types(policy: ModuleType) -> None:
    """Works out the fields of the project's dataclasses, and the locale's names for `strptime`."""
    datetime.strptime("2026-01-01T00:00:00Z", "%Y-%m-%dT%H:%M:%S%z")
    for module in project_modules(policy):
        for value in list(vars(module).values()):
            if isinstance(value, type) and dataclasses.is_dataclass(value):
                # One whose annotations cannot be evaluated may never be parsed.
                with suppress(Exception):
                    members_of(value)
