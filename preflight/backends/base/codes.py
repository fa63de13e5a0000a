"""A vendor's table of error codes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from preflight.core.errors import DeviceError, Unavailable

# The cause of a code that does not say whose fault it is.
VAGUE = "driver-error"


class Code(NamedTuple):
    name: str
    cause: str = VAGUE
    fix: str | None = None  # None leaves it to the cause


def table(prefix: str, rows: Mapping[int, tuple[str, ...]]) -> dict[int, Code]:
    """From rows of (name without the prefix, cause, fix), of which the last two may be left out."""
    return {code: Code(prefix + name, *rest) for code, (name, *rest) in rows.items()}


def translate(
    codes: Mapping[int, Code], call: str, code: int, text: str = "", *, starting: bool = False
) -> DeviceError:
    """While the driver is `starting`, even a vague code says that it cannot start."""
    name, cause, fix = codes.get(code, (None, VAGUE, None))
    return DeviceError(
        call, "init-failed" if starting and cause == VAGUE else cause, text, code, name, fix
    )


class Refused(Unavailable):
    """A query that telemetry would not answer, as it often will not for a healthy device."""

    def __init__(self, codes: Mapping[int, Code], call: str, code: int) -> None:
        self.error = translate(codes, call, code)
        super().__init__(str(self.error))

    def __reduce__(self) -> tuple[Any, ...]:
        return Unavailable, self.args
