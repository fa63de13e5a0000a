"""Formats quantities for people, and makes text from outside safe to print."""

from __future__ import annotations

import contextlib
import re
import signal
from collections.abc import Iterable


def printable(text: str) -> str:
    """Return one line, with control codes and invisible characters written as escapes."""
    line = " ".join(text.split())
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def escape_ci_commands(text: str) -> str:
    """Return one line that a CI runner will not take for a command, wherever it is wrapped."""
    return re.sub(r"(?<!\S):(?=:)|#(?=#(?:vso)?\[)", r"\g<0> ", printable(text))


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10_000 else f"{value:.4g}"


def _unit(count: int) -> tuple[int, str]:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return 1024**power, ("bytes", "KiB", "MiB", "GiB", "TiB")[power]


def _number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def size(count: int) -> str:
    scale, unit = _unit(count)
    return f"{_number(count / scale)} {unit}"


def share(part: int, whole: int) -> str:
    """Format two sizes, as in `1.5 of 32 GiB`."""
    scale, unit = _unit(whole)
    lead = _number(part / scale) if _unit(part)[1] == unit else size(part)
    return f"{lead} of {size(whole)}"


def duration(seconds: float) -> str:
    for scale, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 2 * scale:
            return f"{seconds / scale:.0f} {unit}"
    return f"{seconds:.1g} s" if 0 < seconds < 0.1 else f"{_number(seconds)} s"


def pluralize(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")


def listed(items: Iterable[str], last: str = "and") -> str:
    *rest, final = items
    return f"{', '.join(rest)} {last} {final}" if rest else final


def truncated_list(names: list[str], shown: int = 8) -> str:
    more = [f"{len(names) - shown} more"] if len(names) > shown else []
    return listed([*names[:shown], *more])


def describe_exit(exit_code: int | None) -> str:
    """Say how a process ended, as in `was killed by SIGSEGV`."""
    if exit_code is not None and exit_code < 0:
        with contextlib.suppress(ValueError):
            return f"was killed by {signal.Signals(-exit_code).name}"
    return "ended" if exit_code is None else f"exited with status {exit_code}"
