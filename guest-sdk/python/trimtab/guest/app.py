"""The exports of the world `dispatching-policy`. Importing this imports the project's app.py."""

import gc
import importlib
import sys
from types import ModuleType

from .. import dispatch, needs, wire
from ..context import Context
from ..errors import Error, describe, printable
from ..policy import Policy
from . import entropy, heap, imports, output, warm

_WARMING_ROUNDS = 20

# componentize-py generates these two.
_Err = importlib.import_module("componentize_py_types").Err
_ask_host: wire.Ask = importlib.import_module("wit_world.imports.questions").ask

_policy: Policy = warm.Exercise()
_setup = needs.Setup()


def _ask(name: str, arguments: list[str]) -> list[str]:
    try:
        return _ask_host(name, arguments)
    except _Err as error:
        raise Error(error.value) from None


def _log(level: output.Level, message: str) -> None:
    _ask("log", [wire.dumps(level), wire.dumps(printable(message))])


class Setup:
    def configure(self, context: str) -> str:
        global _policy, _setup
        output.log = _log
        imports.close()
        try:
            with output.without_clock():
                _policy, _setup, answer = dispatch.configure(_class, context)
        except BaseException as error:  # noqa: BLE001 - any other exception would be a trap with no message
            raise _Err(describe(error)) from None
        finally:
            output.end_call()
        gc.freeze()
        heap.reserve()
        return answer


class Dispatcher:
    def dispatch(self, name: str, arguments: list[str]) -> list[str]:
        entropy.begin_call()
        cx = Context(_ask, _setup)
        try:
            return dispatch.FUNCTIONS[name](_policy, cx, arguments)
        except BaseException as error:  # noqa: BLE001 - as above
            if name == "reconcile":
                return dispatch.failed(cx, error)
            raise _Err(describe(error)) from None
        finally:
            output.end_call()


def _warm() -> None:
    global _ask_host
    real, _ask_host = _ask_host, warm.ask
    for _ in range(_WARMING_ROUNDS):
        for name, arguments in warm.CALLS.items():
            Dispatcher().dispatch(name, arguments)
    _ask_host = real


def _import_policy() -> ModuleType:
    sys.dont_write_bytecode = True
    entropy.install()
    output.install()
    return importlib.import_module("app")


_module = _import_policy()
_class = dispatch.policy_in(_module)
imports.import_ahead(_module)
warm.read_types(_module)
_warm()
gc.collect()
gc.disable()
heap.fill_holes()
gc.freeze()
gc.enable()
