"""Leads `print` and `logging` to the host's log."""

import io
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Literal

Level = Literal["debug", "info", "warn", "error"]


def _print_while_building(level: Level, message: str) -> None:
    print(message, file=sys.__stderr__)


log: Callable[[Level, str], None] = _print_while_building


class _Stream(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, level: Level) -> None:
        self._level = level
        self._unfinished = ""

    def writable(self) -> bool:
        return True

    def write(self, text: str, /) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in lines:
            log(self._level, line)
        return len(text)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        levels: list[tuple[int, Level]] = [(logging.ERROR, "error"), (logging.WARNING, "warn"), (logging.INFO, "info")]
        try:
            log(next((name for least, name in levels if record.levelno >= least), "debug"), self.format(record))
        except Exception:  # noqa: BLE001 - as in any handler, a wrong format must not fail the caller
            self.handleError(record)


_stdout, _stderr = _Stream("info"), _Stream("warn")


def install() -> None:
    """Comes before anything can take hold of the real streams. The host decides which levels it shows."""
    sys.stdout, sys.stderr = _stdout, _stderr
    logging.basicConfig(level=logging.DEBUG, format="%(message)s", handlers=[_Handler()])


def end_call() -> None:
    if _stdout._unfinished:
        _stdout.write("\n")
    if _stderr._unfinished:
        _stderr.write("\n")


_stopped_clock = SimpleNamespace(**vars(time) | {"time": lambda: 0.0, "time_ns": lambda: 0})


@contextmanager
def without_clock() -> Iterator[None]:
    """Each record of `logging` reads the clock, although the host stamps the line itself."""
    vars(logging)["time"] = _stopped_clock
    try:
        yield
    finally:
        vars(logging)["time"] = time
