"""What the API server asks before it stores an object, and what a policy answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Self

from .errors import PermanentError
from .objects import Key, Kind, Object


@dataclass(frozen=True)
class User:
    """Who sent a request."""

    name: str = ""
    uid: str = ""
    groups: list[str] = field(default_factory=list)
    extra: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Admission:
    """A request that waits to be admitted. Its objects are whole, but have no `managedFields`."""

    kind: Kind
    """As the manifest names it. For a subresource the objects may be of another, such as Scale."""
    key: Key
    """A mutator sees no name for an object that has only `generateName`."""
    operation: Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
    new_object: Object | None = field(repr=False)
    old_object: Object | None = field(repr=False)
    user: User = field(default_factory=User)
    subresource: str | None = None
    dry_run: bool = False

    @property
    def object(self) -> Object:
        """What is to be stored. A delete has none, which is an error."""
        if self.new_object is None:
            raise PermanentError("a delete has only an old object")
        return self.new_object


@dataclass
class Ruling:
    """A validator's answer."""

    message: str | None = None
    causes: list[tuple[str, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @staticmethod
    def allow() -> Ruling:
        """Lets the request through, unless `invalid` follows."""
        return Ruling()

    @staticmethod
    def deny(message: str) -> Ruling:
        return Ruling(message)

    def invalid(self, path: str, message: str) -> Self:
        """Refuses it for what is wrong with one field, such as `spec.replicas`. Several add up."""
        self.causes.append((path, message))
        return self

    def warn(self, warning: str) -> Self:
        """Shows the user a warning, whether or not the request is allowed."""
        self.warnings.append(warning)
        return self

    @property
    def is_allowed(self) -> bool:
        return self.message is None and not self.causes


@dataclass
class Mutation:
    """A mutator's answer, where it has warnings for the user."""

    object: Object
    warnings: list[str] = field(default_factory=list)
