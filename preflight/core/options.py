"""The options of a run, one row each. The command line, pytest and fleet derive from the rows."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from preflight.core import selector, text, values
from preflight.core.check_spec import LEVELS
from preflight.core.launchers import RANK_VARIABLES
from preflight.core.policy import Policy, no_policy
from preflight.core.report import path_for_host
from preflight.core.values import Amount, Larger
from preflight.core.vendors import FRAMEWORKS, VARIABLES

if TYPE_CHECKING:
    from preflight.core.baseline import Baseline

_MAX_PATHS = 256
_LEVEL_HELP = (
    "Choose how thorough the run is. `passive` only reads the state of the devices. `quick` also "
    "runs small tests on them. `standard` also tests most of the free memory, every compute unit "
    "and the speed. `deep` adds a burn-in, which lasts for --duration."
)
_FRAMEWORK_ALIASES = {"pytorch": "torch", "torch_npu": "torch", "torch-npu": "torch"}


class Kind(NamedTuple):
    """How a value is read."""

    parse: Callable[[str, Any], object]  # takes the flag and the value
    metavar: str | None  # None for a switch
    repeatable: bool = False


class Row(NamedTuple):
    """One option."""

    kind: Kind
    default: object  # as a user would type it; None is not parsed
    help: str
    short: str | None = None

    def as_field(self) -> Any:
        """Return the field of a dataclass that holds this option's parsed value."""
        return field(metadata={"row": self})


def _row(kind: Kind, default: object, about: str, short: str | None = None) -> Any:
    return Row(kind, default, about, short).as_field()


def _int(lowest: int, highest: int) -> Kind:
    return Kind(partial(values.parse_int, lowest=lowest, highest=highest), "N")


def _choice(metavar: str, *choices: str) -> Kind:
    return Kind(partial(values.choice, choices=choices), metavar)


def _set_of(parse: Callable[[str, str], object], metavar: str) -> Kind:
    return Kind(
        lambda flag, v: frozenset(parse(flag, w) for w in values.parse_list(flag, v)), metavar, True
    )


def _check_name(flag: str, word: str) -> str:
    return word.lower().replace("_", "-")  # the plan, which knows the checks, refuses wrong ones


def _framework(flag: str, word: str) -> str:
    return values.choice(flag, _FRAMEWORK_ALIASES.get(word.lower(), word), FRAMEWORKS)


def _interpreter(flag: str, value: object) -> str:
    """Find a Python. Links are not resolved, since a virtual environment's Python is one."""
    path = os.path.expanduser(str(value))
    import shutil

    found = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
    if found is None:
        raise values.usage_error(flag, str(value), "give the path of the job's interpreter")
    return found


def _path(flag: str, value: object) -> str:
    if not isinstance(value, (str, os.PathLike)) or not str(value) or "\0" in str(value):
        raise values.usage_error(flag, value, "give a path")
    return os.path.expanduser(value)


def _paths(flag: str, value: object) -> tuple[str, ...]:
    """A string is always one path, since a path may contain commas and spaces."""
    several = value if isinstance(value, (list, tuple)) else [value]
    if len(several) > _MAX_PATHS:
        raise values.usage_error(flag, len(several), f"the limit is {_MAX_PATHS} folders")
    return tuple(dict.fromkeys(_path(flag, each) for each in several))


def _settings(flag: str, value: object) -> tuple[str, ...]:
    if not all(isinstance(each, str) for each in values.as_list(value)):
        raise values.usage_error(flag, value, "give a line of TOML, or a list of them")
    return tuple(map(str, values.as_list(value)))


def _baseline(flag: str, value: object) -> Baseline:
    from preflight.core import baseline

    path = _path(flag, value)
    try:
        return baseline.read(path)
    except ValueError as error:
        raise values.usage_error(flag, path, str(error)) from None


def _host_name(flag: str, value: object) -> str:
    if not re.fullmatch(r"[!-~]{1,253}", name := str(value).strip()):
        raise values.usage_error(flag, value, "give a name such as gpu01")
    return name


PATH = Kind(_path, "FILE")
PATHS, _NAME = Kind(_paths, "DIR", True), Kind(_host_name, "NAME")
_AMOUNT, _TIME = Kind(values.amount, "AMOUNT"), Kind(values.duration, "TIME")
_MINIMUM, _SETTINGS = Kind(values.minimum, "AMOUNT"), Kind(_settings, "TOML", True)
_SWITCH, _PYTHON = Kind(values.parse_bool, None), Kind(_interpreter, "PATH")
_DEVICES, _CHECKS = Kind(selector.parse, "DEVICES", True), _set_of(_check_name, "CHECKS")
_XIDS, _FRAMEWORKS = _set_of(_int(0, 999999).parse, "XIDS"), _set_of(_framework, "NAME")


@dataclass(frozen=True)
class Options:
    """The parsed options. `preflight.check` has an argument of the same name for each row."""

    device: selector.Selector = _row(
        _DEVICES, "all", f"Check these devices. Accepted forms: {selector.FORMS}.", "-d"
    )
    level: str = _row(_choice("LEVEL", *LEVELS), "quick", _LEVEL_HELP)
    expect: int = _row(_int(1, 65536), 1, "Fail if preflight finds fewer than N devices.")
    min_free: Amount | Larger | None = _row(
        _MINIMUM,
        None,
        "Report a device as busy if it has less free memory than this, as in 20GiB or 80%. "
        "Default: 50%.",
    )
    wait: float = _row(
        _TIME,
        0,
        "Wait up to this long for a busy device to become free, as in 2m. By default, preflight "
        "does not wait.",
    )
    on_busy: str = _row(
        _choice("ACTION", "fail", "skip"),
        "fail",
        "Choose what happens to a device that is in use: `fail` reports it as busy if it has too "
        "little free memory, and `skip` does not check it.",
    )
    timeout: float | None = _row(_TIME, None, "Stop the whole run after this time, as in 2m.")
    only: frozenset[str] = _row(
        _CHECKS,
        (),
        "Run only these checks, separated by commas. `preflight list` shows their names.",
    )
    skip: frozenset[str] = _row(_CHECKS, (), "Do not run these checks, separated by commas.")
    seed: int = _row(
        _int(0, 2**63 - 1),
        None,
        "Generate the random inputs from this seed, to repeat an earlier run. By default, each "
        "run has a new seed.",
    )
    strict: bool = _row(
        _SWITCH,
        False,
        "Treat a warning as a failure, with the verdict `environment` (exit code 4).",
    )
    min_disk: Amount | Larger | None = _row(
        _MINIMUM,
        None,
        "Fail if the working, temporary or cache folder has less free space than this.",
    )
    min_shm: Amount | Larger | None = _row(
        _MINIMUM, None, "Fail if /dev/shm has less free space than this."
    )
    min_ports: int | None = _row(
        _int(1, 4096), None, "Fail if the host has fewer than N active RDMA ports."
    )
    path: tuple[str, ...] = _row(
        PATHS,
        (),
        "Fail if this folder is missing, or if its file system does not respond. You can repeat "
        "this option.",
    )
    xid_window: float = _row(
        _TIME,
        "2h",
        "Report hardware events in the kernel log, such as NVIDIA's Xid errors, only if they are "
        "newer than this.",
    )
    ignore_xid: frozenset[int] = _row(
        _XIDS, (), "Ignore the Xid errors with these numbers, separated by commas."
    )
    framework: frozenset[str] = _row(
        _FRAMEWORKS,
        (),
        f"Also check that this framework can use the devices: {text.listed(FRAMEWORKS, 'or')}.",
    )
    python: str | None = _row(
        _PYTHON,
        None,
        "Run the framework checks in this Python interpreter or virtual environment. It should "
        "be the job's own Python.",
    )
    memory: Amount | None = _row(
        _AMOUNT,
        None,
        "Test this much device memory at the levels standard and deep. Default: 90% of what is "
        "free.",
    )
    duration: float = _row(_TIME, "10m", "Run --level deep for this long.")
    lock_dir: str | None = _row(
        Kind(_path, "DIR"),
        None,
        "Keep the lock files in this folder. Containers that share the folder respect each "
        "other's reservations.",
    )
    history: str | None = _row(
        PATH, None, "Record the run in this history file, and compare it with the earlier runs."
    )
    baseline: Baseline | None = _row(
        Kind(_baseline, "FILE"),
        None,
        "Warn if this host is slower, or has fewer devices or links, than the hosts in this JSON "
        "report.",
    )
    host_name: str | None = _row(
        _NAME, None, "Use this name for the host in the report and in the history."
    )
    config: str | None = _row(
        PATH, None, "Read this configuration file in addition to the usual ones."
    )
    setting: tuple[str, ...] = _row(
        _SETTINGS, (), "Add this line of TOML to the configuration. You can repeat this option."
    )
    no_config: bool = _row(_SWITCH, False, "Do not read any configuration file.")
    no_project_config: bool = _row(_SWITCH, False, "Do not read settings from pyproject.toml.")
    policy: Policy = field(default_factory=no_policy)
    reservations: frozenset[str] = frozenset()  # the tokens of the job's own reservations
    spans_hosts: bool = False  # the job needs the network, as it does under `cluster`
    for_bundle: bool = False  # the report is for a repair ticket, so slow labels are read too
    is_for_job: bool = False  # the run chooses devices for a job, so its report may omit some
    job_size: int | None = None  # how many of the selected devices the job gets, if not all
    owns_children: bool = False  # the caller's child processes are part of its job
    command_key: str | None = None  # under `compare`, it stands for the command in the history
    only_changes: bool = False  # it reports the changes that other runs have recorded, too
    given: Mapping[str, object] = field(default_factory=dict)  # the values before they were parsed

    def reaches(self, level: str) -> bool:
        return LEVELS.index(self.level) >= LEVELS.index(level)

    def replay_command(self, *subcommand: str) -> str:
        """Return the shell command that repeats this run, on the same devices and inputs."""
        names = [*VARIABLES, *(RANK_VARIABLES if self.device.has_local else ())]
        words = [f"{key}={shlex.quote(os.environ[key])}" for key in names if key in os.environ]
        policy = self.policy
        typed = {n: value for n, value in self.given.items() if not policy.file_of(n, self.given)}
        # An experiment does not belong in the history.
        given = {**typed, **(policy.replay or {}), "history": None}
        arguments = to_arguments(given, with_defaults=policy.options)
        return " ".join([*words, "preflight", *subcommand, shlex.join(arguments)])


def rows_of(table: type) -> dict[str, Row]:
    """Return the rows of a dataclass of options, by name."""
    return {f.name: f.metadata["row"] for f in fields(table) if f.metadata}


ROWS = rows_of(Options)
# These say which configuration to read. A configuration can set each of the others.
CONFIG_ROWS = {name: ROWS[name] for name in ("config", "setting", "no_config", "no_project_config")}
FILE_ROWS = {name: row for name, row in ROWS.items() if name not in CONFIG_ROWS}


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable_of(name: str) -> str:
    return "PREFLIGHT_" + name.upper()


def negation_of(name: str) -> str | None:
    """Return the flag that turns a switch off."""
    return None if name in CONFIG_ROWS else flag_of(f"no_{name}")


def to_arguments(
    given: Mapping[str, object], rows: Mapping[str, Row] = ROWS, with_defaults: Collection[str] = ()
) -> list[str]:
    """Turn values back into command-line arguments.

    A value that is the default is left out, unless it is in `with_defaults`: a file may differ.
    """
    words = []
    for name, value in given.items():
        kind, flag = rows[name].kind, flag_of(name)
        if value is None:
            continue
        if kind.parse in (_paths, _settings):
            words += [
                f"{flag}={each}"
                for each in (_paths if kind.parse is _paths else _settings)(name, value)
            ]
        elif not kind.metavar:
            off = negation_of(name) if name in with_defaults else None
            words += filter(None, [flag if values.parse_bool(name, value) else off])
        else:
            value = ",".join(values.parse_list(name, value)) if kind.repeatable else value
            if name in with_defaults or value not in ("", rows[name].default):
                words += [flag, str(value)]
    return words


def parse_rows(rows: Mapping[str, Row], given: Mapping[str, object]) -> dict[str, Any]:
    """Parse each value on its own. A value that is missing gets its default."""
    parsed: dict[str, Any] = {}
    for name, row in rows.items():
        value = given.get(name, row.default)
        parsed[name] = None if value is None else row.kind.parse(flag_of(name), value)
    return parsed


def parse(given: Mapping[str, object], policy: Policy | None = None) -> Options:
    """Parse the options of a run. None counts as a missing value."""
    given = {name: value for name, value in given.items() if value is not None}
    given.setdefault("seed", int.from_bytes(os.urandom(4), "little"))
    parsed = parse_rows(ROWS, given)
    if parsed["history"]:
        parsed["history"] = path_for_host(parsed["history"], parsed["host_name"])
    return Options(**parsed, policy=policy or no_policy(), given=given)
