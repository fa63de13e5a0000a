"""The flags that commands share. Their values stay text here; `core.options` parses them."""

import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any, Optional

import typer

from preflight.cli import debug_log
from preflight.core import text
from preflight.core.options import ROWS, flag_of, variable_of
from preflight.formats import FORMATS

Text = Optional[str]
Texts = Optional[list[str]]
Command = Callable[..., int]  # it returns its exit code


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
_LOGGING = {
    "debug": Annotated[bool, option("debug", None, "Trace every vendor call, on stderr.")],
    "log_file": Annotated[Text, option("log_file", "FILE", "Write that trace to a file.")],
}


def _annotation(name: str) -> Any:
    row, flag = ROWS[name], flag_of(name)
    about = f"{row.help} Default: {row.default}." if row.default else row.help
    if row.kind.metavar is None:
        return Annotated[bool, option(name, None, about, f"{flag}/--no-{flag[2:]}")]
    spellings = filter(None, (flag, row.short))
    return Annotated[
        Texts if row.kind.repeatable else Text, option(name, row.kind.metavar, about, *spellings)
    ]


def with_run_options(*names: str) -> Callable[[Command], Command]:
    """Give a command these options of a run, or all, and the flags of the debug log.

    The command gets the options that were set as its first argument.
    """

    def decorate(command: Command) -> Command:
        def wrapper(debug: bool, log_file: Text, **values: object) -> int:
            debug_log.start(debug, log_file)
            given = {name: values.pop(name) for name in names or ROWS}
            return command(
                {k: v for k, v in given.items() if v not in (None, (), [], False)}, **values
            )

        added = {**{name: _annotation(name) for name in names or ROWS}, **_LOGGING}
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [
            inspect.Parameter(n, keyword, default=None, annotation=a) for n, a in added.items()
        ]
        own = [
            each.replace(kind=keyword) for each in inspect.signature(command).parameters.values()
        ]
        parameters[-len(_LOGGING) : -len(_LOGGING)] = own[1:]
        wrapper.__doc__ = command.__doc__
        wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
        vars(wrapper)["__signature__"] = inspect.Signature(parameters)
        return wrapper

    return decorate
