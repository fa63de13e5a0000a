"""`preflight history`."""

import os
from typing import Annotated

import typer

from preflight.cli import console, flags
from preflight.cli.outputs import Outputs
from preflight.commands.history import clear as clearing
from preflight.commands.history import many, summary
from preflight.core import text, values
from preflight.core.causes import EXIT_CODES
from preflight.core.errors import UsageError
from preflight.core.report import path_for_host

_FILE = typer.Argument(
    metavar="FILE...",
    help="Read these history files, or the history files in these folders. `preflight --history "
    "FILE` writes such a file.",
)
_SINCE = flags.option(
    "since",
    "TIME",
    "Show only the runs of this recent period. For example, 7d means the last 7 days.",
)
_VERBOSE = flags.option(
    "verbose",
    None,
    "Show the last 50 changes, not only the latest one. With several files, show 10.",
    "--verbose",
    "-v",
)
_CLEAR = typer.Option(
    "--clear",
    metavar="DEVICE",
    help="Clear the problems that the history remembers for this device, for example after a "
    "repair. Give `host` to clear those of the host.",
)
_HOST_NAME = typer.Option(
    "--host-name",
    metavar="NAME",
    help="Use this host name for --clear, and in place of {host} in file names.",
)


def command(
    files: Annotated[list[str], _FILE],
    since: Annotated[flags.Text, _SINCE] = None,
    clear: Annotated[flags.Texts, _CLEAR] = None,
    host_name: Annotated[flags.Text, _HOST_NAME] = None,
    format: Annotated[str, flags.format_option("history")] = "table",
    report: flags.Report = None,
    verbose: Annotated[bool, _VERBOSE] = False,
) -> int:
    """Show what has changed on a host, and which devices fail intermittently.

    If you give several files or a folder, list the devices and hosts that need attention.
    """
    paths = [path_for_host(file, host_name) for file in files]
    outputs = Outputs("history", format, report, verbose, host_name=host_name)
    period = None if since is None else values.duration("--since", since)
    is_many = len(paths) > 1 or os.path.isdir(paths[0])
    outputs.protect(paths[0], "the history")  # which protects every other database too
    if clear and is_many:
        raise UsageError(
            "this option needs exactly one file; the list names the file of each device", "--clear"
        )
    if clear:
        console.complain(f"cleared {text.listed(clearing.clear(paths[0], clear, host_name))}")
    history = many.summarise(paths, period) if is_many else summary.summarise(paths[0], period)
    failures = outputs.store(history)
    outputs.show(history)
    if failures:
        raise console.OutputError("; ".join(failures))
    return EXIT_CODES["error"] if history.unread else 0
