"""Translates a vendor's error codes into causes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from preflight.core.errors import DeviceError, Unavailable

# The cause for a code that does not show whether the device or the software is at fault.
VAGUE = "driver-error"
# The causes which mean that a library was not built for this driver or this GPU.
UNSUITABLE_LIBRARY = ("driver-mismatch", "arch-unsupported")


class Code(NamedTuple):
    """One row of a vendor's table of error codes."""

    name: str
    cause: str = VAGUE
    fix: str | None = None  # None means the usual fix for the cause


def table(prefix: str, rows: Mapping[int, tuple[str, ...]]) -> dict[int, Code]:
    """Build a table from rows of (name without the prefix, cause, fix).

    The cause and the fix are optional.
    """
    return {code: Code(prefix + name, *rest) for code, (name, *rest) in rows.items()}


def translate(
    codes: Mapping[int, Code], call: str, code: int, text: str = "", *, starting: bool = False
) -> DeviceError:
    """Turn a return code into an error. If `starting`, a vague code means `init-failed`."""
    name, cause, fix = codes.get(code, (None, VAGUE, None))
    return DeviceError(
        call, "init-failed" if starting and cause == VAGUE else cause, text, code, name, fix
    )


# A device or a user that gets one of these errors always gets it. Any other error may hide a fault.
_LASTING = re.compile("NOT_SUPPORT|NOT_FOUND|INVALID_(ARGUMENT|PARAMETER)|ARGUMENT_VERSION|PERMI")
failed_queries: set[str] = set()  # in the current check; the worker empties it before each


class Refused(Unavailable):
    """A telemetry query that returned an error code. This is common on healthy devices."""

    def __init__(self, codes: Mapping[int, Code], call: str, code: int) -> None:
        self.error = translate(codes, call, code)
        super().__init__(str(self.error))
        if not _LASTING.search(self.error.name or ""):
            failed_queries.add(call)

    def __reduce__(self) -> tuple[Any, ...]:
        return Unavailable, self.args
