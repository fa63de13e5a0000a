"""`preflight list`."""

import sys

import typer

from preflight.cli import console, flags, progress
from preflight.core import values
from preflight.formats import Style, list_table
from preflight.process.run_context import RunContext
from preflight.runner import session


@flags.with_run_options("device", "level", "expect", "timeout", "only", "skip", "framework")
def command(
    context: typer.Context,
    form: flags.TableOrJson = "table",
) -> None:
    """Show the devices and checks that a run would use, without probing."""
    chosen = flags.options_of(context)
    as_json = values.choice("--format", form, ("table", "json")) == "json"
    watch = RunContext(chosen.timeout)
    with progress.progress(watch):
        survey = session.survey(chosen, context.obj, watch)
    if as_json:
        console.out(list_table.as_json(survey, chosen.plan()))
    else:
        style = Style(console.wants_colour(sys.stdout))
        console.out(list_table.as_table(survey, chosen.plan(), style))
    raise typer.Exit(survey.exit_code)
