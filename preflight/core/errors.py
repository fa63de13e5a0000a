"""The project's exceptions. Most of them travel from a worker to the supervisor."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


class UsageError(ValueError):
    """A bad option. The message is one line, and names the fix."""

    def __init__(self, message: str, option: str | None = None) -> None:
        super().__init__(f"{option}: {message}" if option else message)
        self.option = option


@dataclass(eq=False)
class DeviceError(Exception):
    """A vendor call that failed, translated into a cause."""

    call: str
    cause: str
    text: str = ""
    code: int | None = None
    name: str | None = None  # the vendor's name for the code
    fix: str | None = None
    data: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        if self.code is None:
            return self.text
        head = f"{self.call} returned {self.code}" + (f" ({self.name})" if self.name else "")
        return f"{head}: {self.text}" if self.text else head

    def name_library(self, path: str) -> None:
        """Add the library's path, since a host can have several copies of it."""
        library = f"the library is {path}"
        self.text = f"{self.text}; {library}" if self.text else library


class Unavailable(Exception):
    """Something that a healthy machine may lack. If it has a cause, it gives a warning."""

    def __init__(self, reason: str, cause: str | None = None, fix: str | None = None) -> None:
        super().__init__(reason)
        self.cause = cause
        self.fix = fix


class ContextNeeded(Unavailable):
    """A reading that telemetry cannot give, but a context on the device can."""


class NotFitted(Unavailable):
    """A part that the driver says the device does not have."""


class InternalError(Exception):
    """An exception in preflight's own code inside a worker."""

    def __init__(self, summary: str, trace: str = "") -> None:
        super().__init__(summary)
        self.trace = trace


class HistoryError(Exception):
    """The history file cannot be used. The message is one line, and names it."""
