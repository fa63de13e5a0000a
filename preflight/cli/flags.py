"""The flags that commands share. Their values stay text here; `core.options` parses them."""

import os
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, Optional

import typer

from preflight.cli import console, debug_log, outputs, typer_app
from preflight.config import variables
from preflight.core import text
from preflight.core.errors import UsageError
from preflight.core.options import CONFIG_ROWS, ROWS, Row, flag_of, negation_of, variable_of
from preflight.formats import FORMATS
from preflight.host import report_file

Text = Optional[str]
Texts = Optional[list[str]]
Command = Callable[..., int]  # it returns its exit code
_KEYWORD = Parameter.KEYWORD_ONLY
_UNSET: tuple[object, ...] = (None, (), [])


def option(name: str, metavar: Text, about: str, *spellings: str, **more: Any) -> Any:
    """Make a typer option that a `PREFLIGHT_` variable can set too."""
    more = {"envvar": variable_of(name), "show_envvar": False, "show_default": False, **more}
    return typer.Option(*(spellings or [flag_of(name)]), metavar=metavar, help=about, **more)


def format_option(kind: str) -> Any:
    """Make `--format`. Its variable is ignored if it names a format of another command."""
    about = f"Write this format to standard output: {text.listed(FORMATS[kind], 'or')}."
    if kind == "report" or os.environ.get(variable_of("format")) in FORMATS[kind]:
        return option("format", "FORMAT", about)
    return option("format", "FORMAT", about, envvar=None)


# Of `run` and `pick`. PREFLIGHT_FORMAT chooses what goes to stdout, so it does not apply to them.
_JOB_FORMAT_HELP = f"Write this format to standard error: {text.listed(outputs.JOB_FORMATS, 'or')}."
JobFormat = Annotated[str, option("format", "FORMAT", _JOB_FORMAT_HELP, envvar=None)]
Report = Annotated[
    Texts,
    option(
        "report",
        "FORMAT=FILE",
        "Also write a report in this format to this file, as in json=out.json. You can repeat "
        "this option.",
    ),
]
Verbose = Annotated[
    bool,
    option("verbose", None, "Show all details, including what passed.", "--verbose", "-v"),
]
Quiet = Annotated[
    bool, option("quiet", None, "Print nothing if the verdict is healthy.", "--quiet", "-q")
]
Debug = Annotated[
    bool, option("debug", None, "Log every call to a vendor's library on standard error.")
]
LogFile = Annotated[Text, option("log_file", "FILE", "Write the log of --debug to this file.")]


def _parameter(name: str, row: Row) -> Parameter:
    (_, metavar, repeatable), default, about, short = row
    flag = flag_of(name) if metavar else "/".join(filter(None, (flag_of(name), negation_of(name))))
    if default:
        about += f" Default: {default}."
    kind: Any = Texts if repeatable else Text if metavar else Optional[bool]
    annotation = Annotated[kind, option(name, metavar, about, *filter(None, (flag, short)))]
    return Parameter(name, _KEYWORD, default=None, annotation=annotation)


def is_typed(cli: typer.Context, name: str) -> bool:
    """Tell whether an option was given as a flag, and not as a variable."""
    source = cli.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _prefer_flag(given: dict[str, object], cli: typer.Context) -> None:
    """`--config` and `--no-config` contradict each other, unless one is only a variable."""
    for stronger, weaker in (("config", "no_config"), ("no_config", "config")):
        if is_typed(cli, stronger) and not is_typed(cli, weaker):
            given.pop(weaker, None)


def with_run_options(
    *names: str, table: Optional[Mapping[str, Row]] = None
) -> Callable[[Command], Command]:
    """Give a command these options of a run, or all, and those of the configuration and the log.

    The command gets the options that were set as its first argument. `table` has more rows, which
    are the command's own. They replace the run's rows of the same name.
    """
    rows = {**{name: ROWS[name] for name in (*(names or ROWS), *CONFIG_ROWS)}, **(table or {})}

    def decorate(command: Command) -> Command:
        own = dict(list(signature(command).parameters.items())[1:])  # all but `given`

        def wrapper(
            cli: typer.Context, debug: Debug = False, log_file: LogFile = None, **values: Any
        ) -> int:
            given = {name: value for name in rows if (value := values.pop(name)) not in _UNSET}
            _prefer_flag(given, cli)
            for line in variables.misspelt():
                console.complain(line)
            if log_file and (
                report_file.is_database(log_file)
                or outputs.may_overwrite(log_file, given.get("history"))
            ):
                raise UsageError(f"{log_file} is the history; use another file", "--log-file")
            debug_log.start(typer_app.invocation_of(cli), debug, log_file)
            if "cli" in own:
                values["cli"] = cli
            return command(given, **values)

        # typer reads a command's options from its signature.
        parameters = {name: _parameter(name, row) for name, row in rows.items()}
        for name, each in (*own.items(), *signature(wrapper).parameters.items()):
            if each.kind is not Parameter.VAR_KEYWORD:
                parameters[name] = each.replace(kind=_KEYWORD)
        wrapper.__doc__ = command.__doc__
        wrapper.__annotations__ = {name: each.annotation for name, each in parameters.items()}
        vars(wrapper)["__signature__"] = Signature(list(parameters.values()))
        return wrapper

    return decorate
