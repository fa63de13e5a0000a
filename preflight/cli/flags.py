"""The flags that commands share. Their values stay text here; `core.options` parses them."""

import os
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, Optional

import typer

from preflight.cli import debug_log
from preflight.core import text
from preflight.core.options import ROWS, Row, flag_of, variable_of
from preflight.formats import FORMATS

Text = Optional[str]
Texts = Optional[list[str]]
Command = Callable[..., int]  # it returns its exit code
_KEYWORD = Parameter.KEYWORD_ONLY
_UNSET: tuple[object, ...] = (None, (), [], False)


def option(name: str, metavar: Text, about: str, *spellings: str, **more: Any) -> Any:
    """Make a typer option that a `PREFLIGHT_` variable can set too."""
    more = {"envvar": variable_of(name), "show_envvar": False, "show_default": False, **more}
    return typer.Option(*(spellings or [flag_of(name)]), metavar=metavar, help=about, **more)


def format_option(kind: str) -> Any:
    """Make `--format`. A variable that names another command's format is not meant for this one."""
    about = f"What goes to stdout: {text.listed(FORMATS[kind], 'or')}."
    is_ours = kind == "report" or os.environ.get(variable_of("format")) in FORMATS[kind]
    return option("format", "FORMAT", about, **({} if is_ours else {"envvar": None}))


Report = Annotated[Texts, option("report", "FORMAT=FILE", "Also write a report; repeatable.")]
Verbose = Annotated[bool, option("verbose", None, "Show every check.", "--verbose", "-v")]
Quiet = Annotated[bool, option("quiet", None, "Print nothing when healthy.", "--quiet", "-q")]
Debug = Annotated[bool, option("debug", None, "Trace every vendor call, on stderr.")]
LogFile = Annotated[Text, option("log_file", "FILE", "Write that trace to a file.")]


def _parameter(name: str, row: Row) -> Parameter:
    (_, metavar, repeatable), default, about, short = row
    flag = flag_of(name) if metavar else f"{flag_of(name)}/--no-{flag_of(name)[2:]}"
    about += f" Default: {default}." if default else ""
    kind: Any = Texts if repeatable else Text if metavar else bool
    annotation = Annotated[kind, option(name, metavar, about, *filter(None, (flag, short)))]
    return Parameter(name, _KEYWORD, default=None if metavar else False, annotation=annotation)


def with_run_options(
    *names: str, table: Optional[Mapping[str, Row]] = None
) -> Callable[[Command], Command]:
    """Give a command these options of a run, or all, and the flags of the debug log.

    The command gets the options that were set as its first argument. `table` has more rows, which
    are the command's own. They replace the run's rows of the same name.
    """
    rows = {**{name: ROWS[name] for name in names or ROWS}, **(table or {})}

    def decorate(command: Command) -> Command:
        def wrapper(debug: Debug = False, log_file: LogFile = None, **values: object) -> int:
            debug_log.start(debug, log_file)
            given = {name: value for name in rows if (value := values.pop(name)) not in _UNSET}
            return command(given, **values)

        # Without the command's `given` and the wrapper's `values`.
        own = [*signature(command).parameters.values(), *signature(wrapper).parameters.values()]
        parameters = [
            *map(_parameter, rows, rows.values()),
            *(p.replace(kind=_KEYWORD) for p in own[1:-1]),
        ]
        wrapper.__doc__ = command.__doc__
        wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
        vars(wrapper)["__signature__"] = Signature(parameters)
        return wrapper

    return decorate
