"""`--help`: a command's description, its options in groups, and examples."""

from __future__ import annotations

import inspect
import textwrap
from typing import Any

from preflight.cli.commands import COMMANDS, MAIN, SUBCOMMANDS

_WIDTH, _LEFT = 80, 27
# Options that are in none of these come first, as the command's own.
_GROUPS = {
    "What to check": "device level only skip framework python memory duration seed",
    "What the job needs": "expect min_free min_disk min_shm min_ports path strict",
    "Waiting and sharing": "wait on_busy timeout lock_dir",
    "Earlier runs and faults": "history only_changes baseline xid_window ignore_xid",
    "Configuration": "config setting no_config no_project_config",
    "Output": "format report host_name verbose quiet bundle debug log_file version",
}
EXAMPLES = {
    MAIN: {
        "preflight": "check every GPU and NPU",
        "preflight --device auto": "with no device, check the CPU",
        "preflight --min-free 20GiB --wait 2m": "wait for enough free memory",
        "preflight --level standard": "test more thoroughly",
        "preflight --report junit=preflight.xml": "also write a report for CI",
    },
    "list": {"preflight list --level standard": "list the names for --only and --skip"},
    "config": {"preflight config --config site.toml": "validate a file, and show its effect"},
    "run": {"preflight run --count 2 --wait 10m -- pytest": "wait for two devices"},
    "pick": {'devices=$(preflight pick 2) && eval "$devices"': "choose and use two devices"},
    "compare": {
        "preflight compare -- pytest tests/flaky.py": "does it fail on one device?",
        "preflight compare --torch -- python train.py": "do the results differ?",
    },
    "history": {
        "preflight history history.db --since 7d": "show the last week",
        "preflight history history.db --clear cuda:3": "after a repair",
        "preflight history /shared/histories --since 30d": "summarise all hosts",
    },
    "slurm-hook": {"preflight slurm-hook --history h.db --resume": "in a prolog or epilog script"},
    "explain": {
        "preflight explain job.log": "read one log",
        "preflight explain logs/ --format json": "read the logs of all ranks",
        "preflight explain logs/ --format exclude": "list the hosts to avoid",
    },
    "fleet": {
        "preflight fleet --nodes 'gpu[01-64]' --expect 8": "check 64 hosts over ssh",
        "preflight fleet --slurm --all-reduce": "also test the network",
        "preflight fleet reports/ --report html=all.html": "merge stored reports",
    },
    "cluster": {
        "srun --ntasks-per-node 1 preflight cluster": "under Slurm",
        "preflight cluster --nodes 'gpu[01-04]'": "by hand, on each host",
    },
    "selftest": {"preflight selftest --device cuda:0": "inject faults on one GPU"},
    "completion": {'eval "$(preflight completion bash)"': "put this in ~/.bashrc"},
}


def _row(left: str, right: str, width: int = _LEFT) -> str:
    lines = textwrap.wrap(right, _WIDTH - width, break_on_hyphens=False)
    first = f"  {left}  ".ljust(width) if len(left) + 4 <= width else f"  {left}\n{' ' * width}"
    return first + f"\n{' ' * width}".join(lines)


def is_option(parameter: Any) -> bool:
    return str(parameter.opts[0]).startswith("-")


def _option_row(parameter: Any) -> str:
    flags = ", ".join([*sorted(parameter.opts, key=len), *parameter.secondary_opts])
    value = "" if parameter.is_flag else f" {parameter.metavar}"
    return _row(flags + value, parameter.help)


def _sections(name: str, parameters: list[Any]) -> dict[str, list[str]]:
    options = {each.name: _option_row(each) for each in parameters if is_option(each)}
    grouped = {
        title: [options.pop(each) for each in names.split() if each in options]
        for title, names in _GROUPS.items()
    }
    grouped["Output"].append(_row("-h, --help", "Show this help."))
    # Before 0.26, typer loses the help of an argument if click is 8.5 or newer.
    shown = (each for each in parameters if not is_option(each) and each.help)
    width = max(map(len, EXAMPLES[name])) + 4
    subcommands = SUBCOMMANDS if name == MAIN else []
    return {
        "Commands": [_row(each, COMMANDS[each][1], 14) for each in subcommands],
        "Arguments": [_row(each.metavar, each.help) for each in shown],
        "Options": list(options.values()),
        **grouped,
        "Examples": [_row(line, f"# {why}", width) for line, why in EXAMPLES[name].items()],
    }


def _usage(name: str, parameters: list[Any]) -> str:
    if name == MAIN:
        return "Usage: preflight [COMMAND] [OPTIONS]"
    words = [f"Usage: preflight {name} [OPTIONS]"]
    for argument in parameters:
        if is_option(argument):
            continue
        if argument.required:
            words.append(argument.metavar)
        elif argument.nargs < 0:
            words.append(f"[{argument.metavar}...]")
        else:
            words.append(f"[{argument.metavar}]")
    return " ".join(words)


def render(name: str, command: Any) -> str:
    about = (textwrap.fill(part, _WIDTH) for part in inspect.cleandoc(command.help).split("\n\n"))
    sections = _sections(name, command.params).items()
    blocks = ("\n".join([f"{title}:", *rows]) for title, rows in sections if rows)
    return "\n\n".join([_usage(name, command.params), *about, *blocks]) + "\n"
