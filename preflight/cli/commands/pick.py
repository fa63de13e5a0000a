"""`preflight pick`."""

import shlex
import sys
from typing import Annotated

import typer

from preflight.cli import console, flags, progress, signals
from preflight.cli.outputs import Outputs
from preflight.commands.pick import pick, refuse_unfit
from preflight.core import values
from preflight.core.report import all_checks, unfinished
from preflight.core.severity import verdict_of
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
    refuse_unfit(options)
    signals.stop_run(context := RunContext(options.timeout))
    outputs.begin(unfinished())
    with progress.shown(context, quiet):
        picked = pick(needed, options, cli.obj, context)
    failures = outputs.store(picked.report)
    # Even with --quiet, someone has to learn of a bad card. A busy one is normal.
    bad = (c for _, c in all_checks(picked.report) if verdict_of(c) not in ("healthy", "busy"))
    if not quiet or not picked.report.ok or any(bad):
        console.err(outputs.render(picked.report, sys.stderr))
        chosen = fold_ids(picked.report.picked) or f"nothing: {picked.reason}"
        console.complain(f"picked {chosen}")
    if failures:
        raise console.OutputError("; ".join(failures))
    for name, value in picked.variables.items():
        console.out(f"export {name}={shlex.quote(value)}\n")
    return picked.report.exit_code
