"""`preflight` with no subcommand: check the devices."""

from typing import Annotated

import typer

from preflight import __version__
from preflight.cli import commands, console, flags, progress, signals
from preflight.cli.outputs import Outputs
from preflight.core import values
from preflight.core.errors import UsageError
from preflight.core.report import unfinished
from preflight.process.run_context import RunContext
from preflight.runner import plan, session


@flags.with_run_options()
def command(
    given: dict[str, object],
    cli: typer.Context,
    words: Annotated[flags.Texts, typer.Argument(metavar="COMMAND", hidden=True)] = None,
    format: Annotated[str, flags.format_option("report")] = "table",
    report: flags.Report = None,
    verbose: flags.Verbose = False,
    quiet: flags.Quiet = False,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> int:
    """Check that a job can trust its accelerators.

    Exit codes: 0 healthy, 1 could not tell, 2 bad usage, 3 busy, 4 fix the image or host,
    5 faulty device. Each option can also be set as PREFLIGHT_<OPTION>.
    """
    if version:
        console.out(f"preflight {__version__}\n")
        return 0
    if words:
        name = values.choice("COMMAND", words[0], commands.SUBCOMMANDS)
        raise UsageError(f"put the options after `{name}`")
    options, outputs = plan.make_options(given), Outputs("report", format, report, verbose, quiet)
    signals.stop_run(context := RunContext(options.timeout))
    outputs.begin(unfinished())
    with progress.shown(context, quiet):
        result = session.run(options, cli.obj, context)
    return outputs.finish(result)
