"""`preflight pick`."""

import shlex
import sys
from typing import Annotated

import typer

from preflight.backends import BACKENDS
from preflight.cli import console, flags, progress
from preflight.cli.outputs import Outputs
from preflight.commands import pick
from preflight.core import text, values
from preflight.core.causes import EXIT_CODES
from preflight.core.errors import UsageError
from preflight.core.report import unfinished
from preflight.formats import Style, summary, table
from preflight.process.run_context import RunContext
from preflight.runner import session

Count = Annotated[str, typer.Argument(metavar="N", help="How many devices the job needs.")]


@flags.with_run_options()
def command(
    context: typer.Context,
    count: Count,
    report: flags.Report = None,
    verbose: flags.Verbose = False,
    quiet: flags.Quiet = False,
) -> None:
    """Check, then print the visibility variable for N healthy devices, for `eval`."""
    needed = values.parse_int("N", count, 1, 4096)
    chosen, outputs = flags.options_of(context), Outputs("table", report or (), verbose, quiet)
    if not all(BACKENDS[name].accelerator for name in chosen.selector.backends()):
        raise UsageError("--device: pick needs a visibility variable, so name CUDA or Ascend")
    watch = RunContext(chosen.timeout)
    with progress.interruptible(watch) as signals:
        outputs.begin(unfinished(chosen.level, chosen.seed))
        with progress.progress(watch, quiet):
            host, outcomes = session.examine_all(chosen, context.obj, watch)
        result = session.assemble(chosen, watch, host, outcomes)
        failures = outputs.store(result)
    usable = pick.usable(outcomes, chosen)
    is_fit = pick.host_is_fit(host, chosen) and len(outcomes) >= chosen.expect
    succeeds = is_fit and len(usable) >= needed and not signals
    if not (quiet and succeeds):
        console.err(table.render(result, Style(console.wants_colour(sys.stderr), verbose)))
    if failures:
        raise console.OutputError("; ".join(failures))
    if succeeds:
        picked = pick.compose(usable[:needed])
        if not quiet:
            console.complain(f"picked {summary.fold_ids(picked.ids)}, so it exits 0")
        console.out(f"export {picked.variable}={shlex.quote(picked.value)}\n")
        return
    found = f"{text.pluralize(len(usable), 'healthy accelerator')} of one vendor; {needed} needed"
    console.complain(
        f"picked nothing: {found if is_fit or not outcomes else 'the host did not pass'}"
    )
    is_busy = any(outcome.skip_reason for outcome in outcomes)
    code = result.exit_code or EXIT_CODES["busy" if is_busy else "environment"]
    console.out(f"(exit {code})\n")
    raise typer.Exit(-signals[0] if signals else code)
