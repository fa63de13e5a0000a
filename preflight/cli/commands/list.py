"""`preflight list`."""

import sys

import typer

from preflight import values
from preflight.cli import attend, console, flags
from preflight.process.watch import Watch
from preflight.reports import Style, listing
from preflight.run import session


@flags.with_run_options("device", "level", "expect", "timeout", "only", "skip", "framework")
def command(
    context: typer.Context,
    form: flags.TableOrJson = "table",
) -> None:
    """Show the devices and checks that a run would use, without probing."""
    chosen = flags.options_of(context)
    as_json = values.choice("--format", form, ("table", "json")) == "json"
    watch = Watch(chosen.timeout)
    with attend.progress(watch):
        survey = session.survey(chosen, context.obj, watch)
    if as_json:
        console.out(listing.as_json(survey, chosen.plan()))
    else:
        style = Style(console.wants_colour(sys.stdout))
        console.out(listing.as_table(survey, chosen.plan(), style))
    raise typer.Exit(survey.exit_code)
