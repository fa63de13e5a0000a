"""`preflight pick`."""

import shlex
from typing import Annotated

import typer

from preflight.cli import console, flags, progress, signals
from preflight.cli.outputs import Outputs
from preflight.cli.picks import show_pick
from preflight.commands.pick import pick, validate_options
from preflight.core import values
from preflight.core.report import unfinished
from preflight.process.run_context import RunContext
from preflight.runner import plan


@flags.with_run_options()
def command(
    given: dict[str, object],
    cli: typer.Context,
    count: Annotated[str, typer.Argument(metavar="N", help="How many devices the job needs.")],
    report: flags.Report = None,
    verbose: flags.Verbose = False,
    quiet: flags.Quiet = False,
) -> int:
    """Check, then print the visibility variable for N healthy devices, for `eval`."""
    needed, options = values.parse_int("N", count, 1, 4096), plan.make_options(given)
    outputs = Outputs("report", "table", report, verbose, quiet)
    validate_options(options)
    outputs.protect(options.history, "the history")
    signals.stop_run(context := RunContext(options.timeout))
    outputs.begin(unfinished())
    with progress.shown(context, quiet):
        picked = pick(needed, options, cli.obj, context)
    show_pick(picked, outputs, "picked", quiet, with_table=True)
    for name, value in picked.variables.items():
        console.out(f"export {name}={shlex.quote(value)}\n")
    return picked.report.exit_code
