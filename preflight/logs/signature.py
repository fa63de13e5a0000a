"""What a message in a log means. docs/project/development.md says how to add one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal

Owner = Literal["job", "environment", "hardware"]
EndingKind = Literal[
    "success",
    "exception",
    "signal",
    "time-limit",
    "preemption",
    "node-failure",
    "collective-timeout",
    "unknown",
]


class Role(Enum):
    """What a message shows about the cause of a failure."""

    FAULT = auto()  # names its cause
    SYMPTOM = auto()  # names a cause, but often follows from another
    VAGUE = auto()  # a device call failed, and that is all it says
    FOLLOW_ON = auto()  # only ever follows from something else
    HARMLESS = auto()  # hides the matches inside it
    BUG = auto()  # an ordinary exception
    STOP = auto()  # ends the job, and names no cause
    EXIT = auto()  # a launcher or a wrapper says that the job has failed, but not why
    EXCUSE = auto()  # explains vague errors nearby: the job's input was refused, or it was ending
    PROCESS = auto()  # says where a rank ran
    START = auto()  # a new run begins
    TESTS = auto()  # a test run begins
    PASSED = auto()  # these two are the summary of a test run
    FAILED = auto()


@dataclass(frozen=True)
class Meaning:
    """What a matched message means: its role, its cause, and the advice to give."""

    role: Role
    cause: str | None = None
    vendor: str | None = None  # a back end's name, if preflight has one for this device
    summary: str | None = None  # details, which follow the headline
    fix: str | None = None  # for these four, None means the cause's default
    owner: Owner | None = None
    headline: str | None = None
    command: str | None = None  # empty if no check can see this fault
    device: str | None = None
    is_hint: bool = False  # it is no error, but like a warning it can explain one
    program: str | None = None  # the kind of program that printed it; see `fixes`
    ending: EndingKind | None = None  # how the job ends, if this message ends it


# A function in `extractors`. It takes the meaning, the text before the match and the text from the
# match on.
Reader = Callable[[Meaning, str, str], "Meaning | None"]


@dataclass(frozen=True, eq=False)
class Signature:
    """Phrases that all have one meaning, and optionally a function that reads their details."""

    phrases: tuple[str, ...]
    meaning: Meaning
    reader: Reader | None = None


class Maker:
    """Creates the signatures of one vendor."""

    def __init__(self, vendor: str | None) -> None:
        self._vendor = vendor

    def fault(
        self,
        cause: str | None,
        *phrases: str,
        role: Role = Role.FAULT,
        reader: Reader | None = None,
        **fields: Any,
    ) -> Signature:
        """Create a signature for a message that names its cause. `fields` are of `Meaning`."""
        return Signature(phrases, Meaning(role, cause, self._vendor, **fields), reader)

    def symptom(self, cause: str, *phrases: str, **advice: Any) -> Signature:
        """Create a signature for a message whose cause may follow from another."""
        return self.fault(cause, *phrases, role=Role.SYMPTOM, **advice)

    def sign(self, role: Role, *phrases: str, **fields: Any) -> Signature:
        """Create a signature for a message with no cause of its own."""
        cause = "driver-error" if role is Role.VAGUE else None
        return self.fault(cause, *phrases, role=role, **fields)
