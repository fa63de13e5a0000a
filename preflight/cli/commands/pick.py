"""`preflight pick`."""

import shlex
import sys
from typing import Annotated

import typer

from preflight.cli import console, flags, progress, signals
from preflight.cli.outputs import Outputs
from preflight.commands.pick import pick
from preflight.core import values
from preflight.core.errors import UsageError
from preflight.core.report import unfinished
from preflight.core.vendors import ACCELERATORS
from preflight.formats.summary import fold_ids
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
    if not set(options.device.backends()) <= set(ACCELERATORS):
        raise UsageError(f"pick can choose only among {' and '.join(ACCELERATORS)}", "--device")
    signals.stop_run(context := RunContext(options.timeout))
    outputs.begin(unfinished())
    with progress.shown(context, quiet):
        picked = pick(needed, options, cli.obj, context)
    failures = outputs.store(picked.report)
    if picked.exit_code or not quiet:
        console.err(outputs.render(picked.report, sys.stderr))
        console.complain(f"picked {fold_ids(picked.ids) or f'nothing: {picked.reason}'}")
    if failures:
        raise console.OutputError("; ".join(failures))
    for name, value in picked.variables.items():
        console.out(f"export {name}={shlex.quote(value)}\n")
    return picked.exit_code
