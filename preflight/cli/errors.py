"""How the command ends when it has no verdict, in the terms of whoever is reading it."""

from __future__ import annotations

import difflib
import os
from collections.abc import Sequence

from preflight.cli import console, startup
from preflight.core import text

# Their line and exit code for "unknown". Our own 2 and 1 would tell them that the node is bad.
_MONITORS = {"nagios": ("PREFLIGHT UNKNOWN - ", 3), "node-problem-detector": ("", 2)}


def _monitor(arguments: Sequence[str]) -> str | None:
    """From the raw words, and loosely, since the mistake may be in the flag or the name itself."""
    words = [w.partition("=")[2] if w[:2] == "--" else w for w in arguments if w[:3] != "--r"]
    for word in (*words, os.environ.get("PREFLIGHT_FORMAT", "")):
        if "=" not in word and (
            close := difflib.get_close_matches(word.lower(), _MONITORS, 1, 0.8)
        ):
            return close[0]
    return None


def exit_with_error(arguments: Sequence[str], code: int, message: str) -> int:
    """Say why in one line, and return the exit code."""
    console.complain(message)
    if "pick" in arguments:
        console.try_out(f"(exit {code})\n")  # `eval` of nothing would succeed
    elif not startup.WITHOUT_A_REPORT & set(arguments) and (monitor := _monitor(arguments)):
        lead, code = _MONITORS[monitor]
        console.try_out(f"{lead}{text.escape_ci_commands(message).replace('|', '/')}\n")
    return code
