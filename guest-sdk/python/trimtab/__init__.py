"""Write trimtab policies in Python.

A policy is a dataclass of settings that derives from one class for each of its roles, such as `Reconciler`. It reads
through a `Context`, and returns a `Plan`. Objects are dictionaries. `trimtab.kinds` names the common kinds, and
`trimtab.testing` runs a policy in a unit test.
"""

from .admission import Admission, Mutation, Ruling, User
from .calls import CallRecord, Calls
from .context import Context, Refusal
from .errors import Error, PermanentError
from .events import Changes, Event, Verdict
from .finalizer import Cleanup, Finalizer
from .needs import Metric, Needs, Setup
from .objects import (
    Condition,
    Follow,
    Key,
    Kind,
    Object,
    Target,
    condition_of,
    controller_of,
    is_controlled_by,
    is_terminating,
    lookup,
    secret_data,
    secret_text,
)
from .parsing import parse
from .plan import Plan
from .policy import Converter, KeyReconciler, Mapper, Mutator, Policy, Predicate, Reconciler, Validator
from .requests import Failed, Output, Peer, Polled, Progress, Request, Response, Tls
from .search import Filter, Search
from .selector import Selector
from .units import format_duration, format_quantity, format_time, parse_duration, parse_quantity

__all__ = [
    "Admission",
    "CallRecord",
    "Calls",
    "Changes",
    "Cleanup",
    "Condition",
    "Context",
    "Converter",
    "Error",
    "Event",
    "Failed",
    "Filter",
    "Finalizer",
    "Follow",
    "Key",
    "KeyReconciler",
    "Kind",
    "Mapper",
    "Metric",
    "Mutation",
    "Mutator",
    "Needs",
    "Object",
    "Output",
    "Peer",
    "PermanentError",
    "Plan",
    "Policy",
    "Polled",
    "Predicate",
    "Progress",
    "Reconciler",
    "Refusal",
    "Request",
    "Response",
    "Ruling",
    "Search",
    "Selector",
    "Setup",
    "Target",
    "Tls",
    "User",
    "Validator",
    "Verdict",
    "condition_of",
    "controller_of",
    "format_duration",
    "format_quantity",
    "format_time",
    "is_controlled_by",
    "is_terminating",
    "lookup",
    "parse",
    "parse_duration",
    "parse_quantity",
    "secret_data",
    "secret_text",
]
