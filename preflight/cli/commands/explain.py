"""`preflight explain`."""

import sys
from collections.abc import Iterator
from typing import Annotated, Optional

import typer

from preflight.cli import console, flags
from preflight.cli.outputs import Outputs
from preflight.core.errors import UsageError
from preflight.logs import api, reader

_LOGS = typer.Argument(
    metavar="LOG", help="The logs of one job; - or none for stdin.", show_default=False
)


def _open(path: str) -> tuple[Optional[str], Iterator[bytes]]:
    if path != "-":
        return path, reader.of_file(path, console.complain)
    if sys.stdin is None:
        raise UsageError("cannot read standard input: it is closed")
    return None, reader.of_stream(sys.stdin.buffer, "standard input", console.complain)


def command(
    logs: Annotated[flags.Texts, _LOGS] = None,
    format: Annotated[str, flags.format_option("explain")] = "table",
) -> int:
    """Name the root cause in a failed job's log. Exits 0 whenever the log could be read."""
    outputs = Outputs("explain", format)
    if not logs and sys.stdin is not None and sys.stdin.isatty():
        raise UsageError("name a log, or pipe one in: preflight explain job.log")
    outputs.show(api.explain_all(map(_open, dict.fromkeys(logs or ["-"]))))
    return 0
