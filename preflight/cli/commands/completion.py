"""`preflight completion`. The script holds every word, so pressing Tab starts no Python."""

from typing import Annotated, Any, NamedTuple, Optional

import typer

from preflight.checks import CHECKS
from preflight.cli import console, help_text, typer_app
from preflight.cli.commands import COMMANDS, MAIN, SUBCOMMANDS
from preflight.cli.outputs import JOB_FORMATS
from preflight.core import values
from preflight.core.check_spec import LEVELS
from preflight.core.vendors import BACKENDS, FRAMEWORKS
from preflight.formats import FORMATS

_SHELLS = ("bash", "zsh", "fish")
_CHECK_NAMES = sorted({*CHECKS, *(check.column for check in CHECKS.values() if check.column)})
_CHOICES = {
    "device": ["all", "auto", "local", *BACKENDS],
    "level": list(LEVELS),
    "on_busy": ["fail", "skip"],
    "framework": list(FRAMEWORKS),
    "only": _CHECK_NAMES,
    "skip": _CHECK_NAMES,
}
_BASH = """\
_preflight() {{
    local word=${{COMP_WORDS[COMP_CWORD]}} last=${{COMP_WORDS[COMP_CWORD - 1]}} name={main} words=
    [[ $last == = ]] && last=${{COMP_WORDS[COMP_CWORD - 2]}}
    local first=${{COMP_WORDS[1]}}
    [[ " {subcommands} " == *" $first "* && $COMP_CWORD -gt 1 ]] && name=$first
    case "$name $last $word" in
{cases}
    esac
    [[ $COMP_CWORD == 1 && $word != -* ]] && words="{subcommands}"
    COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _preflight preflight
"""


class _Option(NamedTuple):
    flags: list[str]
    choices: Optional[list[str]]  # None if it takes no value, and empty if it takes any


def _option(name: str, parameter: Any) -> _Option:
    kind = {"cluster": "fleet"}.get(name, name)
    formats = {**FORMATS, "run": JOB_FORMATS, "pick": JOB_FORMATS}.get(kind, FORMATS["report"])
    choices = {**_CHOICES, "format": list(formats)}.get(parameter.name, [])
    return _Option(
        [*parameter.opts, *parameter.secondary_opts], None if parameter.is_flag else choices
    )


def _options(name: str) -> list[_Option]:
    parameters = filter(help_text.is_option, typer_app.build(name).params)
    return [*(_option(name, each) for each in parameters), _Option(["--help"], None)]


def _bash() -> str:
    cases = [f'"completion completion "*) words="{" ".join(_SHELLS)}" ;;']
    for name in COMMANDS:
        options = _options(name)
        for flags, choices in options:
            if choices:
                patterns = " | ".join(f'"{name} {flag} "*' for flag in flags)
                cases.append(f'{patterns}) words="{" ".join(choices)}" ;;')
        every = " ".join(flag for each in options for flag in each.flags)
        cases.append(f'"{name} "*" -"*) words="{every}" ;;')
    lines = "\n".join(f"    {case}" for case in cases)
    return _BASH.format(main=MAIN, subcommands=" ".join(SUBCOMMANDS), cases=lines)


def _fish() -> str:
    start, seen = "complete -c preflight -n", "__fish_seen_subcommand_from"
    lines = [
        f"{start} __fish_use_subcommand -f -a '{' '.join(SUBCOMMANDS)}'",
        f"{start} '{seen} completion' -f -a '{' '.join(_SHELLS)}'",
    ]
    for name in COMMANDS:
        when = f"not {seen} {' '.join(SUBCOMMANDS)}" if name == MAIN else f"{seen} {name}"
        for flags, choices in _options(name):
            names = (f"-l {flag[2:]}" if flag[1] == "-" else f"-s {flag[1]}" for flag in flags)
            value = f"-x -a '{' '.join(choices)}'" if choices else "" if choices is None else "-r"
            lines.append(" ".join([start, f"'{when}'", *names, value]).rstrip())
    return "\n".join(lines) + "\n"


def command(
    shell: Annotated[
        str,
        typer.Argument(metavar="SHELL", help="Print the script for this shell: bash, zsh or fish."),
    ],
) -> int:
    """Print a script that gives a shell tab completion for commands, options and values."""
    shell = values.choice("SHELL", shell, _SHELLS)
    if shell == "zsh":
        console.out("autoload -U bashcompinit && bashcompinit\n")
    console.out(_fish() if shell == "fish" else _bash())
    return 0
