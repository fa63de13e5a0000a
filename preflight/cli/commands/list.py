"""`preflight list`."""

import sys

import typer

from preflight import values
from preflight.cli import attend, console, flags
from preflight.process.watch import Watch
from preflight.reports import Style, listing
from preflight.run import session


def command(
    context: typer.Context,
    device: flags.Device = None,
    level: flags.Level = None,
    expect: flags.Expect = None,
    timeout: flags.Timeout = None,
    only: flags.Only = None,
    skip: flags.Skip = None,
    framework: flags.Framework = None,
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
