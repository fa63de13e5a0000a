"""The main command, and the one place where an exception becomes a line and an exit code."""

import importlib
import os
import re
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from preflight import __version__
from preflight.cli import commands, console, flags, progress, startup
from preflight.cli.errors import exit_with_error
from preflight.cli.outputs import Outputs
from preflight.core.causes import EXIT_CODES, USAGE_EXIT_CODE
from preflight.core.errors import UsageError
from preflight.core.report import unfinished
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.runner import session

_HELP = ["-h", "--help"]


@flags.with_run_options()
def check(
    context: typer.Context,
    format: flags.Format = "table",
    report: flags.Report = None,
    verbose: flags.Verbose = False,
    quiet: flags.Quiet = False,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Check that a job can trust its accelerators.

    Exit codes: 0 healthy, 1 could not tell, 2 bad usage, 3 busy, 4 fix the image or host,
    5 faulty device. Each option can also be set as PREFLIGHT_<OPTION>.
    """
    if version:
        console.out(f"preflight {__version__}\n")
        raise typer.Exit
    if command := context.invoked_subcommand:
        if any(flags.source(context, name) == "COMMANDLINE" for name in context.params):
            raise UsageError(f"put the options after `{command}`")
        if command != "pick":  # which, like the main job, answers a signal itself
            startup.release_signals()
        return
    chosen, outputs = flags.options_of(context), Outputs(format, report or (), verbose, quiet)
    watch = RunContext(chosen.timeout)
    with progress.interruptible(watch) as signals:
        outputs.begin(unfinished(chosen.level, chosen.seed))
        with progress.progress(watch, quiet):
            result = session.run(chosen, context.obj, watch)
        code = outputs.finish(result)
    raise typer.Exit(-signals[0] if signals else code)


def build(arguments: Sequence[str]) -> Any:
    """The main job is in a hurry, so it goes without the subcommands unless they may be meant."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.callback(invoke_without_command=True, subcommand_metavar="[COMMAND]")(check)
    files = sorted(os.listdir(commands.__path__[0]))
    names = [file[:-3] for file in files if file.endswith(".py") and file[0] != "_"]
    if {*names, *_HELP} & set(arguments) or (arguments and not arguments[0].startswith("-")):
        for name in names:
            app.command(name)(importlib.import_module(f"{commands.__name__}.{name}").command)
    command = typer.main.get_command(app)
    flags.keep_as_text(command)
    return command


def _usage_line(error: Any) -> str:
    message = re.sub(r"\s+", " ", error.format_message()).rstrip(".")
    return f"{message}{'' if message.endswith('?') else ';'} see preflight --help"


def run(arguments: list[str], launcher: Launcher) -> int:
    """Returns the exit code, or minus the signal to die of."""
    command = build(arguments)
    # The help option exists only when it is used, for the reason given in `keep_as_text`.
    helps = _HELP if set(_HELP) & set(arguments) else []
    settings: dict[str, Any] = {"obj": launcher, "help_option_names": helps}
    try:
        return int(command.main(arguments, "preflight", standalone_mode=False, **settings) or 0)
    except UsageError as error:
        return exit_with_error(arguments, USAGE_EXIT_CODE, str(error))
    except console.OutputError as error:
        return exit_with_error(arguments, EXIT_CODES["error"], str(error))
    except Exception as error:
        # By its shape, since typer raises click's classes or its own, depending on its release.
        if not hasattr(error, "format_message"):
            raise
        return exit_with_error(arguments, USAGE_EXIT_CODE, _usage_line(error))
