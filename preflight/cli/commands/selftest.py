"""`preflight selftest`."""

import sys

import typer

from preflight.checks import CHECKS
from preflight.cli import console, flags, progress
from preflight.commands import selftest
from preflight.core import values
from preflight.formats import Style, selftest_table
from preflight.process.run_context import RunContext


@flags.with_run_options("device", "min_free", "timeout", "seed")
def command(
    context: typer.Context,
    form: flags.TableOrJson = "table",
    verbose: flags.Verbose = False,
) -> None:
    """Plant faults in preflight's own work on the devices, and show that each is caught."""
    unused = [name for name, check in CHECKS.items() if name not in selftest.CHECKS]
    chosen = flags.options_of(context, level="standard", memory="64MiB", skip=unused)
    as_json = values.choice("--format", form, ("table", "json")) == "json"
    watch = RunContext(chosen.timeout)
    with progress.progress(watch):
        test = selftest.run(chosen, context.obj, watch)
    style = Style(console.wants_colour(sys.stdout), verbose)
    console.out(selftest_table.as_json(test) if as_json else selftest_table.as_table(test, style))
    raise typer.Exit(test.exit_code)
