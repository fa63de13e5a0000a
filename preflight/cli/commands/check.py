"""`preflight` with no subcommand: check the devices."""

from dataclasses import replace
from typing import Annotated

import typer

from preflight import __version__
from preflight.cli import commands, console, debug_log, flags, progress, signals, typer_app
from preflight.cli.outputs import Outputs
from preflight.core import values
from preflight.core.errors import UsageError
from preflight.core.options import Options
from preflight.core.report import unfinished
from preflight.process.run_context import RunContext
from preflight.runner import plan, session

_ONLY_CHANGES = flags.option(
    "only_changes",
    None,
    "Print only what has changed since the earlier runs. This needs --history.",
)
BUNDLE = flags.option(
    "bundle",
    "FILE.zip",
    "Also write a zip file with everything about this run, for a repair ticket or a bug report.",
)


def with_bundle(
    options: Options, path: flags.Text, outputs: Outputs, cli: typer.Context
) -> Options:
    """Start to collect what `--bundle` needs, if it was given."""
    if path is None:
        return options
    from preflight.commands.bundle import Bundle

    bundle, options = Bundle(), replace(options, for_bundle=True)
    debug_log.attach(typer_app.invocation_of(cli), bundle.trace)
    outputs.attach(
        "--bundle",
        path,
        lambda report: bundle.pack(report, options, cli.obj, debug_log.variables()),
    )
    return options


@flags.with_run_options()
def command(
    given: dict[str, object],
    cli: typer.Context,
    words: Annotated[flags.Texts, typer.Argument(metavar="COMMAND", hidden=True)] = None,
    format: Annotated[str, flags.format_option("report")] = "table",
    report: flags.Report = None,
    verbose: flags.Verbose = False,
    quiet: flags.Quiet = False,
    only_changes: Annotated[bool, _ONLY_CHANGES] = False,
    bundle: Annotated[flags.Text, BUNDLE] = None,
    version: Annotated[
        bool, typer.Option("--version", help="Show the version of preflight.")
    ] = False,
) -> int:
    """Check that the GPUs and NPUs of this host are healthy, before a job uses them.

    Exit codes: 0 healthy, 1 error (preflight could not decide), 2 wrong usage, 3 busy,
    4 environment (fix the driver, the image or the host), 5 faulty device.

    You can also set each option with an environment variable. For example, PREFLIGHT_MIN_FREE
    sets --min-free.
    """
    if version:
        console.out(f"preflight {__version__}\n")
        return 0
    if words:
        name = values.choice("COMMAND", words[0], commands.SUBCOMMANDS)
        raise UsageError(f"put the options after `{name}`")
    options = plan.make_options(given)
    outputs = Outputs("report", format, report, verbose, quiet, options.host_name)
    if only_changes and not options.history:
        raise UsageError(
            "this option needs the earlier runs; pass --history FILE too", "--only-changes"
        )
    options = with_bundle(replace(options, only_changes=only_changes), bundle, outputs, cli)
    outputs.protect(options.history, "the history")
    signals.stop_run(context := RunContext(options.timeout))
    outputs.begin(unfinished())
    with progress.shown(context, quiet or only_changes):
        result = session.run(options, cli.obj, context)
    return outputs.finish(result, is_news=bool(result.changes) if only_changes else None)
