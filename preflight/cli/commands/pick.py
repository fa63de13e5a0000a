"""`preflight pick`."""

import shlex
import sys
from typing import Annotated

import typer

from preflight import model, text, values
from preflight.backends import BACKENDS
from preflight.causes import EXIT_CODES
from preflight.cli import attend, console, flags
from preflight.cli.outputs import Outputs
from preflight.errors import UsageError
from preflight.process.watch import Watch
from preflight.reports import Style, digest, table
from preflight.run import picking, session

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
    needed = values.whole("N", count, 1, 4096)
    chosen, outputs = flags.options_of(context), Outputs("table", report or (), verbose, quiet)
    if not all(BACKENDS[name].accelerator for name in chosen.selector.backends()):
        raise UsageError("--device: pick needs a visibility variable, so name CUDA or Ascend")
    watch = Watch(chosen.timeout)
    with attend.interruptible(watch) as signals:
        outputs.begin(model.unfinished(chosen.level, chosen.seed))
        with attend.progress(watch, quiet):
            host, outcomes = session.examine_all(chosen, context.obj, watch)
        result = session.assemble(chosen, watch, host, outcomes)
        failures = outputs.store(result)
    usable = picking.usable(outcomes, chosen)
    is_fit = picking.host_is_fit(host, chosen) and len(outcomes) >= chosen.expect
    succeeds = is_fit and len(usable) >= needed and not signals
    if not (quiet and succeeds):
        console.err(table.render(result, Style(console.wants_colour(sys.stderr), verbose)))
    if failures:
        raise console.OutputError("; ".join(failures))
    if succeeds:
        pick = picking.compose(usable[:needed])
        if not quiet:
            console.complain(f"picked {digest.fold_ids(pick.ids)}, so it exits 0")
        console.out(f"export {pick.variable}={shlex.quote(pick.value)}\n")
        return
    found = f"{text.counted(len(usable), 'healthy accelerator')} of one vendor; {needed} needed"
    console.complain(
        f"picked nothing: {found if is_fit or not outcomes else 'the host did not pass'}"
    )
    is_busy = any(outcome.excused for outcome in outcomes)
    code = result.exit_code or EXIT_CODES["busy" if is_busy else "environment"]
    console.out(f"(exit {code})\n")
    raise typer.Exit(-signals[0] if signals else code)
