"""Cleaning up before an object goes."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from .context import Context
from .objects import Object
from .plan import Plan
from .wire import as_read, dumps, loads


@dataclass(frozen=True)
class Cleanup:
    """If it is `done`, the finalizer goes once all of the plan is applied. If not, something must wake the key."""

    plan: Plan
    _: KW_ONLY
    done: bool


@dataclass(frozen=True)
class Finalizer:
    """A finalizer such as `example.com/cleanup`. The policy must be handed `metadata.finalizers`."""

    name: str

    def guard(self, cx: Context, obj: Object, live: Callable[[], Plan], cleanup: Callable[[], Cleanup]) -> Plan:
        """Plans `live` with the finalizer in place first, or `cleanup` once the object is terminating.

        A released object only loses the finalizer.
        """
        subject = [as_read(obj), dumps(self.name)]
        stage = loads(cx._ask("finalizerStage", subject)[0])
        step = cleanup() if stage == "cleanup" else Cleanup(live() if stage == "live" else Plan(cx), done=False)
        return Plan(cx)._become(cx._ask("finalizerPlan", [*subject, dumps(step.done), *step.plan._documents()]))
