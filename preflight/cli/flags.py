"""The options that commands share. Values stay text here: preflight.options reads them."""

import inspect
from typing import Annotated, Any, Optional

import typer

from preflight import options, reports, text
from preflight.checks import FRAMEWORKS, LEVELS
from preflight.errors import UsageError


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


def options_of(context: typer.Context, **fixed: object) -> options.Options:
    """From those of the command's parameters that were given."""
    known = inspect.signature(options.parse).parameters
    given: dict[str, Any] = {
        name: " ".join(value) if isinstance(value, (list, tuple)) else value
        for name, value in context.params.items()
        if name in known and value not in (None, (), [])
    }
    try:
        return options.parse(**given, **fixed)
    except UsageError as error:
        name = str(error).partition(":")[0].lstrip("-").replace("-", "_")
        if source(context, name) == "ENVIRONMENT":
            raise UsageError(f"{error} (it came from PREFLIGHT_{name.upper()})") from None
        raise


Text = Optional[str]
Texts = Optional[list[str]]

Device = Annotated[
    Texts,
    option(
        "device",
        "DEVICES",
        "all (default), auto, cuda, ascend, cpu, cuda:0, ascend:1,3, 0-3 or a UUID.",
        "-d",
    ),
]
Level = Annotated[Text, option("level", "LEVEL", f"{text.listed(LEVELS, 'or')}; quick by default.")]
Expect = Annotated[Text, option("expect", "N", "Fail with fewer than N devices.")]
MinFree = Annotated[
    Text, option("min-free", "AMOUNT", "With less free, a device is busy: 50% (default) or 20GiB.")
]
Wait = Annotated[Text, option("wait", "TIME", "Give a busy device this long to drain.")]
OnBusy = Annotated[
    Text, option("on-busy", "ACTION", "fail (default), or skip a device that may be in use.")
]
Timeout = Annotated[Text, option("timeout", "TIME", "A bound on the whole run, as in 2m.")]
Only = Annotated[Texts, option("only", "CHECKS", "Run only these checks; `list` names them.")]
Skip = Annotated[Texts, option("skip", "CHECKS", "Leave these checks out.")]
Seed = Annotated[Text, option("seed", "N", "Replay a run; fresh each time by default.")]
Strict = Annotated[bool, option("strict/--no-strict", None, "Let a warning give exit 4.")]
MinDisk = Annotated[Text, option("min-disk", "AMOUNT", "Fail with less room in the job's folders.")]
MinShm = Annotated[Text, option("min-shm", "AMOUNT", "Fail with less room in /dev/shm.")]
XidWindow = Annotated[Text, option("xid-window", "TIME", "How far back Xids count; 2h by default.")]
IgnoreXid = Annotated[Texts, option("ignore-xid", "XIDS", "Leave these Xid numbers out.")]
Framework = Annotated[
    Texts, option("framework", "NAME", f"Also try {text.listed(FRAMEWORKS, 'or')}; repeatable.")
]
Python = Annotated[Text, option("python", "PATH", "The job's interpreter, for --framework.")]
Memory = Annotated[
    Text, option("memory", "AMOUNT", "How much to sweep: 4GiB, or 90% (default) of what is free.")
]
Duration = Annotated[Text, option("duration", "TIME", "How long deep lasts; 10m by default.")]
Format = Annotated[
    str, option("format", "FORMAT", f"What goes to stdout: {text.listed(reports.FORMATS, 'or')}.")
]
Report = Annotated[Texts, option("report", "FORMAT=FILE", "Also write a report; repeatable.")]
Verbose = Annotated[bool, option("verbose", None, "Show every check.", "-v")]
TableOrJson = Annotated[str, typer.Option("--format", metavar="FORMAT", help="table or json.")]
