"""Text for a terminal or a CI log: 80 columns, in which nothing from outside is obeyed."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from tabulate import tabulate

from preflight.core.text import escape_ci_commands
from preflight.formats import Style

WIDTH = 80
_COLOURS = {"green": 32, "yellow": 33, "red": 31, "dim": 2, "bold": 1}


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


def columns(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    # The headers go in as a row, since tabulate pads real ones by two columns.
    table = tabulate([headers, *rows], tablefmt="plain", disable_numparse=True)
    return [line.rstrip() for line in table.splitlines()]
