"""`preflight explain`."""

import sys
from collections.abc import Iterable, Iterator
from typing import Annotated, Optional

import typer

from preflight.cli import console, flags
from preflight.cli.outputs import Outputs
from preflight.core.errors import UsageError
from preflight.logs import api, sources

_LOGS = typer.Argument(
    metavar="LOG",
    help="Read the logs of one job from these files, folders or archives. If you give - or no "
    "name, preflight reads standard input.",
    show_default=False,
)


def _open(path: str) -> Iterator[tuple[Optional[str], Iterable[bytes]]]:
    if path != "-":
        return sources.of_path(path, console.complain)
    if sys.stdin is None:
        raise UsageError("cannot read standard input: it is closed")
    return sources.of_nameless(sys.stdin.buffer, "standard input", console.complain)


def command(
    logs: Annotated[flags.Texts, _LOGS] = None,
    format: Annotated[str, flags.format_option("explain")] = "table",
) -> int:
    """Read the log of a job, and show how the job ended and the root cause of its failure.

    The exit code is 0 whenever the log could be read, even if the job failed.
    """
    outputs = Outputs("explain", format)
    if not logs and sys.stdin is not None and sys.stdin.isatty():
        raise UsageError("name a log, or pipe one in: preflight explain job.log")
    paths = dict.fromkeys(logs or ["-"])
    outputs.show(api.explain_all(log for path in paths for log in _open(path)))
    return 0
