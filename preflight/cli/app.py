"""The commands, and the one place where an exception becomes a line and an exit code."""

import inspect
import re
import sys
from typing import Annotated, Any

import typer

from preflight import __version__, options, values
from preflight.causes import EXIT_CODES, USAGE_EXIT_CODE
from preflight.cli import attend, console, flags
from preflight.cli.outputs import Outputs
from preflight.errors import UsageError
from preflight.process.launcher import Launcher
from preflight.process.watch import Watch
from preflight.reports import Style
from preflight.run import session

app = typer.Typer(add_completion=False, rich_markup_mode=None)


def _source(context: typer.Context, name: str) -> str:
    source = context.get_parameter_source(name)
    return source.name if source else ""


def _options(context: typer.Context) -> options.Options:
    """From those of the command's parameters that were given."""
    known = inspect.signature(options.parse).parameters
    given: dict[str, Any] = {
        name: " ".join(value) if isinstance(value, (list, tuple)) else value
        for name, value in context.params.items()
        if name in known and value not in (None, (), [])
    }
    try:
        return options.parse(**given)
    except UsageError as error:
        name = str(error).partition(":")[0].lstrip("-").replace("-", "_")
        if _source(context, name) == "ENVIRONMENT":
            raise UsageError(f"{error} (it came from PREFLIGHT_{name.upper()})") from None
        raise


@app.callback(invoke_without_command=True, subcommand_metavar="[COMMAND]")
def check(
    context: typer.Context,
    device: flags.Device = None,
    level: flags.Level = None,
    expect: flags.Expect = None,
    min_free: flags.MinFree = None,
    wait: flags.Wait = None,
    on_busy: flags.OnBusy = None,
    timeout: flags.Timeout = None,
    only: flags.Only = None,
    skip: flags.Skip = None,
    seed: flags.Seed = None,
    strict: flags.Strict = False,
    format: flags.Format = "table",
    report: flags.Report = None,
    verbose: flags.Verbose = False,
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
        if any(_source(context, name) == "COMMANDLINE" for name in context.params):
            raise UsageError(f"put the options after `{command}`")
        return
    chosen, outputs = _options(context), Outputs(format, report or (), verbose)
    watch = Watch(chosen.timeout)
    with attend.interruptible(watch) as signals:
        outputs.begin(session.unfinished(chosen, watch))
        with attend.progress(watch):
            result = session.run(chosen, context.obj, watch)
        code = result.exit_code
        try:
            outputs.finish(result)
        except console.OutputError as error:
            console.complain(str(error))
            code = code or EXIT_CODES["error"]
    raise typer.Exit(-signals[0] if signals else code)


@app.command("list")
def list_devices(
    context: typer.Context,
    device: flags.Device = None,
    level: flags.Level = None,
    expect: flags.Expect = None,
    timeout: flags.Timeout = None,
    only: flags.Only = None,
    skip: flags.Skip = None,
    form: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="table or json.")
    ] = "table",
) -> None:
    """Show the devices and checks that a run would use, without probing."""

    from preflight.reports import listing

    chosen = _options(context)
    as_json = values.choice("--format", form, ("table", "json")) == "json"
    watch = Watch(chosen.timeout)
    with attend.progress(watch):
        survey = session.survey(chosen, context.obj, watch)
    if as_json:
        console.out(listing.as_json(survey, chosen.plan()))
    else:
        console.out(
            listing.as_table(survey, chosen.plan(), Style(console.wants_colour(sys.stdout)))
        )
    raise typer.Exit(survey.exit_code)


def _usage_line(error: Any) -> str:
    message = re.sub(r"\s+", " ", error.format_message()).rstrip(".")
    return f"{message}{'' if message.endswith('?') else ';'} see preflight --help"


def run(arguments: list[str], launcher: Launcher) -> int:
    """Returns the exit code, or minus the signal to die of."""
    command = typer.main.get_command(app)
    flags.keep_as_text(command)
    # The help option exists only when it is used, for the reason given in `keep_as_text`.
    helps = ["-h", "--help"] if {"-h", "--help"} & set(arguments) else []
    settings: dict[str, Any] = {"obj": launcher, "help_option_names": helps}
    try:
        return int(command.main(arguments, "preflight", standalone_mode=False, **settings) or 0)
    except UsageError as error:
        console.complain(str(error))
        return USAGE_EXIT_CODE
    except console.OutputError as error:
        console.complain(str(error))
    except Exception as error:
        # By its shape, since typer raises click's classes or its own, depending on its release.
        if hasattr(error, "format_message"):
            console.complain(_usage_line(error))
            return USAGE_EXIT_CODE
        console.complain(f"internal error, please report it: {type(error).__name__}: {error}")
    return EXIT_CODES["error"]
