"""Label selectors."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .errors import Error
from .objects import Object

_WORD = r"[A-Za-z0-9](?:[-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"(?:(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_WORD}")
_VALUE = re.compile(f"(?:{_WORD})?")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_TERMS = re.compile(r"(?:^|,)((?:[^,(]|\([^()]*\))*)")
_TERM = re.compile(r"(!?)\s*([^\s=!<>(]+)(?:\s*(==|=|!=|<|>)\s*(\S*)|\s+(in|notin)\s*\((.*)\))?")
_SIGNS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}
_FORMS = {
    "In": "{} in ({})",
    "NotIn": "{} notin ({})",
    "Exists": "{}",
    "DoesNotExist": "!{}",
    "Gt": "{}>{}",
    "Lt": "{}<{}",
}


@dataclass(frozen=True)
class _Requirement:
    key: str
    operator: str
    values: tuple[str, ...]

    def __post_init__(self) -> None:
        # What passes these checks cannot change the meaning of the text that it is written into.
        if not _KEY.fullmatch(self.key):
            raise Error(f"`{self.key}` is not a label name")
        for value in self.values:
            if not _VALUE.fullmatch(value):
                raise Error(f"`{value}` is not a label value")
        if self.operator in ("In", "NotIn"):
            fits, wanted = bool(self.values), "at least one value"
        elif self.operator in ("Exists", "DoesNotExist"):
            fits, wanted = not self.values, "no values"
        elif self.operator in ("Gt", "Lt"):
            fits, wanted = bool(_INTEGER.fullmatch(",".join(self.values))), "one whole number"
        else:
            raise Error(f"`{self.operator}` is not an operator of a label selector")
        if not fits:
            raise Error(f"the test of `{self.key}` takes {wanted}")

    def holds(self, label: str | None) -> bool:
        if self.operator in ("In", "NotIn"):
            return (label in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (label is not None) == (self.operator == "Exists")
        if label is None or not _INTEGER.fullmatch(label):
            return False
        return int(label) > int(self.values[0]) if self.operator == "Gt" else int(label) < int(self.values[0])


@dataclass(frozen=True)
class Selector:
    """A label selector. The empty one matches everything, and a malformed one is an error."""

    _requirements: tuple[_Requirement, ...] = ()

    @staticmethod
    def from_labels(labels: Mapping[str, str]) -> Selector:
        """Requires each of these labels, as a Service's `selector` does."""
        return Selector(tuple(_Requirement(key, "In", (value,)) for key, value in labels.items()))

    @staticmethod
    def parse(selector: str | Mapping[str, Any]) -> Selector:
        """From text as `kubectl -l` takes it, or from `matchLabels` and `matchExpressions`."""
        if isinstance(selector, str):
            terms = _TERMS.findall(selector) if selector.strip() else []
            if terms and ",".join(terms) != selector:
                raise Error(f"`{selector}` is not a label selector")
            return Selector(tuple(_parse_term(term.strip()) for term in terms))
        for name in selector:
            if name not in ("matchLabels", "matchExpressions"):
                raise Error(f"a label selector has matchLabels and matchExpressions, and no `{name}`")
        requirements = list(Selector.from_labels(selector.get("matchLabels") or {})._requirements)
        for one in selector.get("matchExpressions") or []:
            values = one.get("values") or []
            if not isinstance(values, list):
                raise Error("the values of a label selector must be a list")
            requirements.append(_Requirement(one.get("key", ""), one.get("operator", ""), tuple(values)))
        return Selector(tuple(requirements))

    def matches(self, obj: Object) -> bool:
        labels = obj["metadata"].get("labels") or {}
        return all(one.holds(labels.get(one.key)) for one in self._requirements)

    def is_empty(self) -> bool:
        return not self._requirements

    def __str__(self) -> str:
        return ",".join(_FORMS[one.operator].format(one.key, ",".join(one.values)) for one in self._requirements)


def _parse_term(term: str) -> _Requirement:
    match = _TERM.fullmatch(term)
    if match is None or (match[1] and (match[3] or match[5])):
        raise Error(f"`{term}` is not a term of a label selector")
    absent, key, sign, value, word, values = match.groups()
    if sign:
        return _Requirement(key, _SIGNS[sign], (value,))
    if word:
        return _Requirement(key, _SIGNS[word], tuple(one.strip() for one in values.split(",")))
    return _Requirement(key, "DoesNotExist" if absent else "Exists", ())
