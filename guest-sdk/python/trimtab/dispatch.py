"""Turns the host's documents into calls of a policy's methods. A module and a fake context both go through here."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from . import wire
from .admission import Admission, Mutation, Ruling, User
from .context import Context
from .errors import Error, PermanentError, describe
from .events import Verdict, read_event
from .needs import Setup, read_setup
from .objects import Key
from .parsing import read_class
from .plan import Plan
from .policy import Converter, KeyReconciler, Mapper, Mutator, Policy, Predicate, Validator
from .wire import dumps, loads

T = TypeVar("T")

ROLES: dict[str, type[Policy]] = {
    "predicate": Predicate,
    "mapper": Mapper,
    "reconciler": KeyReconciler,
    "validator": Validator,
    "mutator": Mutator,
    "converter": Converter,
}


def policy_in(module: ModuleType) -> type[Policy]:
    """The one policy that a module has, not counting the classes that it derives from."""
    found = {one for one in vars(module).values() if isinstance(one, type) and issubclass(one, Policy)}
    found = {one for one in found if not one.__module__.startswith("trimtab.")}
    leaves = [one for one in found if not any(one in other.__mro__[1:] for other in found)]
    if len(leaves) != 1:
        names = " and ".join(sorted(one.__name__ for one in leaves)) or "none"
        raise Error(f"app.py must have one class that derives from a role such as Reconciler, and it has {names}")
    if leaves[0].__abstractmethods__:
        raise Error(f"{leaves[0].__name__} lacks the method {' and '.join(sorted(leaves[0].__abstractmethods__))}")
    return leaves[0]


def configure(cls: type[Policy], context: str) -> tuple[Policy, Setup, str]:
    given = loads(context)
    setup = read_setup(given)
    for role in setup.roles:
        if role not in ROLES or not issubclass(cls, ROLES[role]):
            raise Error(f"it is not a {role}: {cls.__name__} does not derive from trimtab.{role.title()}")
    config = given.get("config")
    policy = read_class(cls, {} if config is None else config, True, "config")
    return policy, setup, "{}" if given.get("loaded") else answer(policy, setup)


def answer(policy: Policy, setup: Setup) -> str:
    policy.check(setup)
    needs, crds = policy.needs(setup)._answer(setup), policy.crds()
    return dumps(needs | {"crds": crds} if crds else needs)


def failed(cx: Context, error: BaseException) -> list[str]:
    """The plan of a reconciler that raised. It keeps the polls."""
    plan, why = Plan(cx), describe(error)
    return _with_polls(cx, plan.give_up(why) if isinstance(error, PermanentError) else plan.retry(why))


def _with_polls(cx: Context, plan: Plan) -> list[str]:
    documents = plan._documents()
    documents[1:1] = cx._polls
    return documents


def _returned(value: object, cls: type[T], method: str) -> T:
    if not isinstance(value, cls):
        raise Error(f"{method} must return a {cls.__name__}, and not {type(value).__name__}")
    return value


def _filter(policy: Predicate, cx: Context, arguments: list[str]) -> list[str]:
    verdict = _returned(policy.filter(cx, read_event(*arguments)), Verdict, "filter")
    return [dumps({"keep" if verdict.is_keep else "drop": verdict.reason})]


def _keys(policy: Mapper, cx: Context, arguments: list[str]) -> list[str]:
    return [dumps(wire.write_key(_returned(key, Key, "keys"))) for key in policy.keys(cx, read_event(*arguments))]


def _reconcile(policy: KeyReconciler, cx: Context, arguments: list[str]) -> list[str]:
    plan = policy.reconcile_key(cx, wire.read_key(loads(arguments[0])), wire.read_optional(arguments[1]))
    return _with_polls(cx, _returned(plan, Plan, "reconcile"))


def _read_admission(admission: str, new: str, old: str) -> Admission:
    given = loads(admission)
    kind, key = wire.read_target(given)
    who = given["user"]
    user = User(who["username"], who["uid"], who["groups"], who["extra"])
    objects = wire.read_optional(new), wire.read_optional(old)
    return Admission(kind, key, given["operation"], *objects, user, given.get("subresource"), given["dryRun"])


def _validate(policy: Validator, cx: Context, arguments: list[str]) -> list[str]:
    ruling = _returned(policy.validate(cx, _read_admission(*arguments)), Ruling, "validate")
    document: dict[str, Any] = {"warnings": ruling.warnings}
    if not ruling.is_allowed:
        causes = [{"field": path, "message": message} for path, message in ruling.causes]
        document["denial"] = {"message": ruling.message or "", "causes": causes}
    return [dumps(document)]


def _mutate(policy: Mutator, cx: Context, arguments: list[str]) -> list[str]:
    request = _read_admission(*arguments)
    # A second reading, so that edits leave the request as it came.
    result = policy.mutate(cx, request, wire.read(wire.as_read(request.object)))
    mutation = result if isinstance(result, Mutation) else Mutation(result)
    return [dumps({"warnings": mutation.warnings}), dumps(_returned(mutation.object, dict, "mutate"))]


def _convert(policy: Converter, cx: Context, arguments: list[str]) -> list[str]:
    return [dumps(_returned(policy.convert(cx, wire.read(arguments[1]), loads(arguments[0])), dict, "convert"))]


FUNCTIONS: dict[str, Callable[[Any, Context, list[str]], list[str]]] = {
    "filter": _filter,
    "keys": _keys,
    "reconcile": _reconcile,
    "validate": _validate,
    "mutate": _mutate,
    "convert": _convert,
}
