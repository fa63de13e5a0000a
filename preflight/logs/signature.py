"""What a message in a log means. docs/explain.md says how to add one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

Owner = Literal["job", "environment", "hardware"]


class Role(Enum):
    FAULT = auto()  # names its cause
    SYMPTOM = auto()  # names a cause, but often follows from another
    VAGUE = auto()  # a device call failed, and that is all it says
    ECHO = auto()  # only ever follows from something else
    HARMLESS = auto()  # hides the matches inside it
    BUG = auto()  # an ordinary exception
    PASSED = auto()
    FAILED = auto()


@dataclass(frozen=True)
class Meaning:
    role: Role
    cause: str | None = None
    vendor: str | None = None  # a back end's name, if preflight has one for this device
    summary: str | None = None  # these three are left to the cause by default
    fix: str | None = None
    owner: Owner | None = None
    device: str | None = None


# From the signature's meaning and the text before and from the match, with no white space.
Reader = Callable[[Meaning, str, str], "Meaning | None"]


@dataclass(frozen=True, eq=False)
class Signature:
    phrases: tuple[str, ...]
    meaning: Meaning
    reader: Reader | None = None


class Maker:
    """Writes one vendor's signatures."""

    def __init__(self, vendor: str | None) -> None:
        self._vendor = vendor

    def fault(
        self,
        cause: str | None,
        *phrases: str,
        role: Role = Role.FAULT,
        summary: str | None = None,
        fix: str | None = None,
        owner: Owner | None = None,
        reader: Reader | None = None,
    ) -> Signature:
        return Signature(phrases, Meaning(role, cause, self._vendor, summary, fix, owner), reader)

    def symptom(
        self, cause: str, *phrases: str, fix: str | None = None, owner: Owner | None = None
    ) -> Signature:
        return self.fault(cause, *phrases, role=Role.SYMPTOM, fix=fix, owner=owner)

    def sign(self, role: Role, *phrases: str, reader: Reader | None = None) -> Signature:
        """A message with no cause of its own."""
        cause = "driver-error" if role is Role.VAGUE else None
        return self.fault(cause, *phrases, role=role, reader=reader)
