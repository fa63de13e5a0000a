"""The options that commands share. Values stay text here: preflight.options reads them."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Optional

import typer

from preflight import formats
from preflight.backends import BACKENDS
from preflight.checks import FRAMEWORKS, LEVELS
from preflight.core import options, text
from preflight.core.errors import UsageError


def option(name: str, metavar: Optional[str], about: str, *short: str, **more: Any) -> Any:
    variable = "PREFLIGHT_" + name.partition("/")[0].upper().replace("-", "_")
    more.update(metavar=metavar, help=about, show_default=False, show_envvar=False)
    return typer.Option(f"--{name}", *short, envvar=variable, **more)


def keep_as_text(command: Any) -> None:
    """From 0.29 typer imports pydantic even to turn text into text: a third of a quick run."""
    for parameter in command.params:
        if hasattr(parameter, "get_runtime_param") and getattr(parameter, "is_flag", None) is False:
            parameter.process_value = lambda _, value: value
    for subcommand in getattr(command, "commands", {}).values():
        keep_as_text(subcommand)


def source(context: typer.Context, name: str) -> str:
    source = context.get_parameter_source(name)
    return source.name if source else ""


def given(context: typer.Context) -> dict[str, Any]:
    """The run's options that were set."""
    return {
        name: " ".join(value) if isinstance(value, (list, tuple)) else value
        for name, value in context.params.items()
        if name in _RUN and value not in (None, (), [], False)
    }


def options_of(context: typer.Context, **fixed: object) -> options.Options:
    try:
        return options.parse(**{**given(context), **fixed})
    except UsageError as error:
        name = str(error).partition(":")[0].lstrip("-").replace("-", "_")
        if source(context, name) == "ENVIRONMENT":
            raise UsageError(f"{error} (it came from PREFLIGHT_{name.upper()})") from None
        raise


_ANY_WAY = inspect.Parameter.POSITIONAL_OR_KEYWORD
Text = Optional[str]
Texts = Optional[list[str]]

_DEVICES = (
    f"all (default), auto, {', '.join(BACKENDS)}, cuda:0, ascend:1,3, 0-3, a UUID or a PCI address."
)
# The arguments of `options.parse`: the type, the word for the value, the help, and a short flag.
_RUN: dict[str, tuple[Any, ...]] = {
    "device": (Texts, "DEVICES", _DEVICES, "-d"),
    "level": (Text, "LEVEL", f"{text.listed(LEVELS, 'or')}; quick by default."),
    "expect": (Text, "N", "Fail with fewer than N devices."),
    "min_free": (Text, "AMOUNT", "With less free, a device is busy: 50% (default) or 20GiB."),
    "wait": (Text, "TIME", "Give a busy device this long to drain."),
    "on_busy": (Text, "ACTION", "fail (default), or skip a device that may be in use."),
    "timeout": (Text, "TIME", "A bound on the whole run, as in 2m."),
    "only": (Texts, "CHECKS", "Run only these checks; `list` names them."),
    "skip": (Texts, "CHECKS", "Leave these checks out."),
    "seed": (Text, "N", "Replay a run; fresh each time by default."),
    "strict": (bool, None, "Let a warning give exit 4."),
    "min_disk": (Text, "AMOUNT", "Fail with less room in the job's folders."),
    "min_shm": (Text, "AMOUNT", "Fail with less room in /dev/shm."),
    "xid_window": (Text, "TIME", "How far back Xids count; 2h by default."),
    "ignore_xid": (Texts, "XIDS", "Leave these Xid numbers out."),
    "framework": (Texts, "NAME", f"Also try {text.listed(FRAMEWORKS, 'or')}; repeatable."),
    "python": (Text, "PATH", "The job's interpreter, for --framework."),
    "memory": (Text, "AMOUNT", "How much to sweep: 4GiB, or 90% (default) of what is free."),
    "duration": (Text, "TIME", "How long deep lasts; 10m by default."),
}


def _parameter(name: str) -> inspect.Parameter:
    kind, *rest = _RUN[name]
    flag = name.replace("_", "-") + (f"/--no-{name}" if kind is bool else "")
    default, annotation = False if kind is bool else None, Annotated[kind, option(flag, *rest)]
    return inspect.Parameter(name, _ANY_WAY, default=default, annotation=annotation)


def with_run_options(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command these options of a run, or all of them. `options_of` reads them."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(command).parameters
        needed = [each for each in own.values() if each.default is each.empty]
        rest = [each for each in own.values() if each.default is not each.empty]
        parameters = [*needed, *map(_parameter, names or _RUN), *rest]

        def wrapper(**values: object) -> None:
            command(**{name: values[name] for name in own})

        wrapper.__doc__ = command.__doc__
        wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
        vars(wrapper)["__signature__"] = inspect.Signature(parameters)
        return wrapper

    return decorate


Format = Annotated[
    str, option("format", "FORMAT", f"What goes to stdout: {text.listed(formats.FORMATS, 'or')}.")
]
Report = Annotated[Texts, option("report", "FORMAT=FILE", "Also write a report; repeatable.")]
Verbose = Annotated[bool, option("verbose", None, "Show every check.", "-v")]
Quiet = Annotated[bool, option("quiet", None, "Print nothing when healthy.", "-q")]
TableOrJson = Annotated[str, typer.Option("--format", metavar="FORMAT", help="table or json.")]
