"""Runs a policy in a unit test, with unittest or pytest. The program `trimtab` answers its reads."""

from .fake import FakeContext
from .host import CallEnded
from .planned import Planned

__all__ = ["CallEnded", "FakeContext", "Planned"]
