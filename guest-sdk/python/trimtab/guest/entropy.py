"""Makes `random` draw its seed from the host, in each call that uses it and never before."""

import random
from typing import Any

# Stands for the call under way.
_call = object()
_EVERY_CALL = object()


class Random(random.Random):
    """One that was given no seed takes a new one on its first use in each call."""

    _seeded_for: object = None

    def seed(self, a: Any = None, version: int = 2) -> None:
        self._seeded_for = None if a is None else _EVERY_CALL
        if a is not None:
            super().seed(a, version)

    def _renew(self) -> None:
        if self._seeded_for is not _call and self._seeded_for is not _EVERY_CALL:
            super().seed(_system.getrandbits(256))
            self._seeded_for = _call

    def random(self) -> float:
        self._renew()
        return super().random()

    def getrandbits(self, k: int, /) -> int:
        self._renew()
        return super().getrandbits(k)

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        # It keeps every second value for the next time.
        self._renew()
        return super().gauss(mu, sigma)

    def getstate(self) -> tuple[Any, ...]:
        self._renew()
        return super().getstate()

    def setstate(self, state: tuple[Any, ...]) -> None:
        super().setstate(state)
        self._seeded_for = _EVERY_CALL


_system = random.SystemRandom()
_shared = Random()


def install() -> None:
    """Comes before any `from random import ...`. It also disarms the `random.seed()` of the runtime's first call."""
    for name in random.__all__:
        if isinstance(getattr(getattr(random, name), "__self__", None), random.Random):
            setattr(random, name, getattr(_shared, name))
    vars(random).update(Random=Random, _inst=_shared)


def begin_call() -> None:
    global _call
    _call = object()
    _shared._seeded_for = None
