"""`preflight pick`."""

import shlex
import sys
from typing import Annotated

import typer

from preflight.cli import console, flags, progress, signals
from preflight.cli.outputs import Outputs, for_job
from preflight.commands.pick import Pick, pick, validate_options
from preflight.core import values
from preflight.core.report import all_checks, unfinished
from preflight.formats.summary import fold_ids
from preflight.process.run_context import RunContext
from preflight.runner import plan


def show_pick(picked: Pick, outputs: Outputs, verb: str, quiet: bool, with_table: bool) -> None:
    """Write the reports, and show the choice of `pick` or `run` on standard error.

    Without `with_table`, the table appears only if there is a failure or a warning.
    """
    failures, checks = outputs.store(picked.report), [c for _, c in all_checks(picked.report)]
    is_bad = picked.is_bad  # which is reported even with --quiet
    has_warning = any(check.status == "warn" for check in checks)
    if is_bad or (not quiet and (with_table or has_warning)):
        console.err(outputs.render(picked.report, sys.stderr))
    if is_bad or not quiet:
        console.complain(f"{verb} {fold_ids(picked.report.picked) or f'nothing: {picked.reason}'}")
    if failures:
        raise console.OutputError("; ".join(failures))


@flags.with_run_options()
def command(
    given: dict[str, object],
    cli: typer.Context,
    count: Annotated[
        str, typer.Argument(metavar="N", help="Choose this number of healthy devices.")
    ],
    format: flags.JobFormat = "table",
    report: flags.Report = None,
    verbose: flags.Verbose = False,
    quiet: flags.Quiet = False,
) -> int:
    """Check the devices, and choose N healthy ones for a job.

    The output is a shell command that sets the visibility variable, such as
    CUDA_VISIBLE_DEVICES. Pass it to `eval`.
    """
    needed, options = values.parse_int("N", count, 1, 4096), plan.make_options(given)
    outputs = for_job(format, report, verbose, quiet, options.host_name)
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
