"""The exceptions that cross from back ends and workers to the supervisor."""

from __future__ import annotations

from typing import Any


class UsageError(ValueError):
    """A bad option. The message is one line, and names the fix."""


class DeviceError(Exception):
    """A vendor call that failed, translated into a cause."""

    def __init__(
        self,
        call: str,
        cause: str,
        text: str = "",
        *,
        code: int | None = None,
        name: str | None = None,
        fix: str | None = None,
    ) -> None:
        super().__init__(call, cause)
        self.call = call
        self.cause = cause
        self.text = text
        self.code = code
        self.name = name
        self.fix = fix
        self.data: dict[str, Any] = {}

    def __str__(self) -> str:
        if self.code is None:
            return self.text
        head = f"{self.call} returned {self.code}" + (f" ({self.name})" if self.name else "")
        return f"{head}: {self.text}" if self.text else head


class Unavailable(Exception):
    """Something that a healthy machine may lack. With a cause it is worth a warning."""

    def __init__(self, reason: str, cause: str | None = None, fix: str | None = None) -> None:
        super().__init__(reason)
        self.cause = cause
        self.fix = fix


class ContextNeeded(Unavailable):
    """A reading that telemetry cannot give, but a context on the device can."""


class InternalError(Exception):
    """An exception in preflight's own code inside a worker."""

    def __init__(self, summary: str, trace: str = "") -> None:
        super().__init__(summary)
        self.trace = trace
