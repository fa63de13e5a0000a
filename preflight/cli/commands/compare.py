"""`preflight compare`."""

from typing import Annotated

import typer

from preflight.cli import flags, progress, signals, typer_app
from preflight.cli.commands.check import BUNDLE, with_bundle
from preflight.cli.commands.run import on_wait
from preflight.cli.outputs import Outputs
from preflight.commands.compare import options as compare_options
from preflight.commands.compare import session
from preflight.core.errors import UsageError
from preflight.core.report import unfinished
from preflight.process.run_context import RunContext


@flags.with_run_options(table=compare_options.ROWS)
def command(
    given: dict[str, object],
    cli: typer.Context,
    words: Annotated[flags.Texts, typer.Argument(metavar="-- COMMAND", hidden=True)] = None,
    format: Annotated[str, flags.format_option("report")] = "table",
    report: flags.Report = None,
    verbose: flags.Verbose = False,
    quiet: flags.Quiet = False,
    bundle: Annotated[flags.Text, BUNDLE] = None,
) -> int:
    """Run a command on each device, to see whether only one device fails or gives other results.

    Exit codes: 0 all runs pass and agree, 5 the problem occurs on only one device, 1 no device
    can be blamed. If a device does not pass preflight's own checks, the exit code is the same as
    that of the plain `preflight` command.
    """
    if not words or words != typer_app.invocation_of(cli).program:
        raise UsageError("put the command after --, as in: preflight compare -- pytest")
    request = session.Request(words, given)
    outputs = Outputs("report", format, report, verbose, quiet, request.options.host_name)
    request.options = with_bundle(request.options, bundle, outputs, cli)
    outputs.protect(request.options.history, "the history")
    signals.stop_run(context := RunContext(request.options.timeout))
    outputs.begin(unfinished())
    with progress.shown(context, quiet):
        result = session.run(request, cli.obj, context, on_wait(quiet))
    return outputs.finish(result)
