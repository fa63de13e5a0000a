"""`preflight selftest`."""

import sys

import typer

from preflight import values
from preflight.checks import CHECKS
from preflight.cli import attend, console, flags
from preflight.process.watch import Watch
from preflight.reports import Style
from preflight.selftest import screen, session


@flags.with_run_options("device", "min_free", "timeout", "seed")
def command(
    context: typer.Context,
    form: flags.TableOrJson = "table",
    verbose: flags.Verbose = False,
) -> None:
    """Plant faults in preflight's own work on the devices, and show that each is caught."""
    unused = [name for name, check in CHECKS.items() if name not in session.CHECKS]
    chosen = flags.options_of(context, level="standard", memory="64MiB", skip=unused)
    as_json = values.choice("--format", form, ("table", "json")) == "json"
    watch = Watch(chosen.timeout)
    with attend.progress(watch):
        test = session.run(chosen, context.obj, watch)
    style = Style(console.wants_colour(sys.stdout), verbose)
    console.out(screen.as_json(test) if as_json else screen.as_table(test, style))
    raise typer.Exit(test.exit_code)
