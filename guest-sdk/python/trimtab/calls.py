"""Calls that are made once, with their record kept in status."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

from .context import Context
from .objects import Object
from .parsing import parse
from .plan import Plan
from .requests import Request, write_request
from .wire import as_read, dumps, loads

CallState = Literal["Waiting", "Running", "Retrying", "Done", "Failed"]


@dataclass(frozen=True)
class CallRecord:
    """One entry of the list that `Calls` keeps. Until it is stored as done, `cx.progress(id)` has the answer."""

    name: str
    id: str
    state: CallState
    observed_generation: int | None = None
    failures: int = 0
    retry_at: datetime | None = None
    message: str | None = None


class Calls:
    """Makes each call once per generation of `keeper`, and records its progress in a list in that object's status.

    A 5xx, 408, 429, a status in `retry_on` or no answer is tried again with backoff, and one in `accept` is a success.
    Any other call of the key is cancelled. The policy must be handed that list and `metadata.generation`. Deleting an
    object raises its generation, so first ask `cx.is_leaving`.
    """

    def __init__(
        self, cx: Context, keeper: Object, member: str, *, accept: Iterable[int] = (), retry_on: Iterable[int] = ()
    ) -> None:
        self._cx = cx
        self._arguments = [as_read(keeper), dumps({"member": member, "accept": [*accept], "retryOn": [*retry_on]})]
        self._results: list[str] | None = None

    def once(self, name: str, request: Request) -> Self:
        return self._want(dumps({"name": name, "request": write_request(request)}), "null")

    def once_per_pod(self, pod: Object, request: Request) -> Self:
        """Calls this Pod once, as soon as it is Ready. The policy must be handed the Pod's `status.conditions`."""
        return self._want(dumps({"request": write_request(request)}), as_read(pod))

    def _want(self, call: str, pod: str) -> Self:
        self._arguments += [call, pod]
        self._results = None
        return self

    def _answer(self) -> list[str]:
        if self._results is None:
            self._results = self._cx._ask("calls", self._arguments)
        return self._results

    def is_in_doubt(self, name: str) -> bool:
        """Whether the record has a call of this name that was sent and not answered, so the peer may yet act on it."""
        return name in loads(self._answer()[0])["inDoubt"]

    def records(self) -> list[CallRecord]:
        """Those of the calls named so far. Each look after a new call asks the host again, so name all first."""
        return [parse(CallRecord, record) for record in loads(self._answer()[0])["records"]]

    def count(self, state: CallState) -> int:
        return sum(record.state == state for record in self.records())

    def all_done(self) -> bool:
        """Whether there are calls, and all have succeeded."""
        return {record.state for record in self.records()} == {"Done"}

    def plan(self) -> Plan:
        """Writes the record, and then cancels and sends. In that order, a refused status write sends nothing."""
        return Plan(self._cx)._become(self._answer()[1:])
