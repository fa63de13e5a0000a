"""`preflight history`."""

import os
from typing import Annotated

import typer

from preflight.cli import console, flags
from preflight.cli.outputs import Outputs
from preflight.commands import history
from preflight.core import text, values

_FILE = typer.Argument(metavar="FILE", help="The file that --history has written.")
_SINCE = flags.option("since", "TIME", "Only the runs of this last period, as in 7d.")
_CLEAR = typer.Option(
    "--clear", metavar="DEVICE", help="Forget the problems of a device, or of `host`."
)
_HOST_NAME = typer.Option("--host-name", metavar="NAME", help="Clear only on this host.")


def command(
    path: Annotated[str, _FILE],
    since: Annotated[flags.Text, _SINCE] = None,
    clear: Annotated[flags.Texts, _CLEAR] = None,
    host_name: Annotated[flags.Text, _HOST_NAME] = None,
    format: Annotated[str, flags.format_option("history")] = "table",
    report: flags.Report = None,
    verbose: flags.Verbose = False,
) -> int:
    """Show what has changed on this host, and which devices fail now and then."""
    path, outputs = os.path.expanduser(path), Outputs("history", format, report, verbose)
    period = None if since is None else values.duration("--since", since)
    outputs.protect(path, "the history")
    if clear:
        console.complain(f"cleared {text.listed(history.clear(path, clear, host_name))}")
    summary = history.summarise(path, period)
    failures = outputs.store(summary)
    outputs.show(summary)
    if failures:
        raise console.OutputError("; ".join(failures))
    return 0
