"""Text for a terminal or a CI log: 80 columns, with control codes and CI commands escaped."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from tabulate import tabulate

from preflight.core.causes import BEFORE_COMMAND
from preflight.core.text import escape_ci_commands
from preflight.formats import Style

WIDTH = 80
_COLOURS = {"green": 32, "yellow": 33, "red": 31, "dim": 2, "bold": 1}
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")
_FIX, _UNDER_FIX = "  Fix: ", " " * 7


def paint(words: str, colour: str, style: Style) -> str:
    return f"\x1b[{_COLOURS[colour]}m{words}\x1b[0m" if style.colour and words else words


def paragraph(words: str, indent: str = "", hanging: str | None = None) -> list[str]:
    rest = indent if hanging is None else hanging
    lines = textwrap.wrap(
        escape_ci_commands(words),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=rest,
        break_on_hyphens=False,
    )
    # A long word may have been cut just before its `::`.
    return [re.sub(r"^( *) ::", r"\1: :", line) for line in lines]


def command(words: str, lead: str, hanging: str) -> list[str]:
    """Break a command into lines that a shell joins again. A word is never broken."""
    lines, found = [lead], _SHELL_WORD.findall(escape_ci_commands(words))
    for number, word in enumerate(found, 1):
        width = WIDTH if number == len(found) else WIDTH - len(" \\")
        if number > 1 and len(f"{lines[-1]} {word}") > width:
            lines.append(hanging)
        lines[-1] += f" {word}"
    return [*(f"{line} \\" for line in lines[:-1]), *lines[-1:]]


def fix(words: str | None) -> list[str]:
    """Lay out a fix. If it ends with a command, that starts a new line, so it can be copied."""
    advice, before, rest = (words or "").partition(BEFORE_COMMAND)
    lines = paragraph(advice + before, _FIX, _UNDER_FIX)
    return lines + command(rest, f"{_UNDER_FIX} ", f"{_UNDER_FIX}   ") if rest else lines


def columns(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    # The headers go in as a row, since tabulate pads real ones by two columns.
    table = tabulate([headers, *rows], tablefmt="plain", disable_numparse=True)
    return [line.rstrip() for line in table.splitlines()]
