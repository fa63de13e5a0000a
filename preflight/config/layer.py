"""Parses and validates one configuration file. Each error names the file and the key."""

from __future__ import annotations

import contextlib
import datetime
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar, Union

import msgspec

from preflight.checks import REGISTRY
from preflight.config.files import File, Kind
from preflight.core import host_patterns, text, values
from preflight.core.causes import CAUSES
from preflight.core.check_spec import LEVELS, SITE_COLUMN
from preflight.core.errors import UsageError
from preflight.core.limits import LIMITS, Limit
from preflight.core.options import FILE_ROWS
from preflight.core.policy import Override, Script

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PROJECT_OPTIONS = ("expect", "min_free", "min_disk", "min_shm", "min_ports", "wait")
_TABLES = ("limits", "override", "script")
_PATHS = ("history", "baseline", "lock_dir", "path")  # they are relative to the file's folder
_CHECKED_IN_USE = ("baseline", "python")  # these name files, which may be on another host
_RESERVED = {*REGISTRY, *(row.column for row in REGISTRY.values()), SITE_COLUMN, "verdict"}
_SCRIPT_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,39}")
_DEFAULT_TIMEOUT = 20
_Table = TypeVar("_Table", bound=msgspec.Struct)
_Texts = Union[str, list[str]]


class Layer(NamedTuple):
    """The contents of one file. The values of the options are as they were written."""

    kind: Kind
    file: str
    options: dict[str, object]
    limits: dict[str, float]
    overrides: list[Override]
    scripts: list[Script]


class _Override(msgspec.Struct):
    check: str
    status: str
    reason: str = ""
    cause: str = ""
    subject: str = ""
    hosts: Union[_Texts, None] = None
    model: Union[str, None] = None
    device: Union[_Texts, None] = None
    until: Union[datetime.date, None] = None
    file: str = ""  # `fleet` and the replay command pass an override on with its origin


class _Script(msgspec.Struct):
    name: str
    command: list[str]
    timeout: Union[str, float] = _DEFAULT_TIMEOUT
    level: str = ""
    scope: str = "host"
    failure: str = "environment"
    hosts: Union[_Texts, None] = None
    fix: str = ""
    file: str = ""


@contextlib.contextmanager
def _within(place: str) -> Iterator[None]:
    """Put the place in front of an error's message."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from None


def _known(key: str, keys: Collection[str], noun: str = "key") -> str:
    """Return a key in its usual spelling. Hyphens and underscores are the same."""
    spellings = {values.as_name(each): each for each in keys}
    if (name := values.as_name(key)) in spellings:
        return spellings[name]
    fix = "see `preflight config`"
    if name.replace("-", "_") in FILE_ROWS:
        fix = "it is an option, so move it above the first table"
    elif close := values.nearest(name, spellings):
        fix = f"did you mean {spellings[close]}?"
    raise UsageError(f"unknown {noun} {text.clip(repr(key), 60)}; {fix}")


def _resolved(path: str, folder: str) -> str:
    return os.path.join(folder, os.path.expanduser(path)) if path else path


def _option(name: str, value: object, folder: str) -> object:
    """Validate a value. `false` resets an option that a weaker file has set, and so does `[]`."""
    kind = FILE_ROWS[name].kind
    if kind.metavar and (value is False or value == []):
        return None
    items = value if isinstance(value, list) else [value]
    types = (str, int, float) if kind.metavar else (str, int, bool)
    if any(type(item) not in types for item in items):
        raise values.usage_error(name, value, "give a string or a number")
    if name in _CHECKED_IN_USE and not isinstance(value, str):
        raise values.usage_error(name, value, "give a path")
    if name not in _CHECKED_IN_USE:
        kind.parse(name, value)
    if name in _PATHS or (name == "python" and "/" in str(value)):
        paths = [_resolved(str(item), folder) for item in items]
        return paths if isinstance(value, list) else paths[0]
    return value


def _limit(limit: Limit, value: object) -> float:
    if limit.unit == "seconds":
        if not (seconds := values.duration(limit.name, value)):
            raise values.usage_error(limit.name, value, "give a time above zero")
        return seconds
    if limit.unit == "bytes":
        if (size := values.amount(limit.name, value)).is_percent:
            raise values.usage_error(limit.name, value, "give a size such as 20GiB")
        return size.value
    if limit.unit == "share" and isinstance(value, str) and value.strip().endswith("%"):
        return values.amount(limit.name, value).value / 100
    highest = 1 if limit.unit == "share" else 10**15
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not 0 <= value <= highest:
        share = 'give a share from 0 to 1, or one such as "70%"'
        fix = share if limit.unit == "share" else "give a number of 0 or more, without quotes"
        raise values.usage_error(limit.name, value, fix)
    return value


def _limits(table: object, prefix: str = "") -> Iterator[tuple[str, float]]:
    """TOML reads a name without quotes, such as `gemm.min_share_of_peers`, as a nested table."""
    if not isinstance(table, dict):
        raise UsageError("write it as the table [limits]")
    for key, value in table.items():
        if isinstance(value, dict) and not prefix:
            yield from _limits(value, f"{key}.")
        else:
            name = _known(prefix + key, LIMITS, "limit")
            yield name, _limit(LIMITS[name], value)


def _converted(table: Mapping[str, object], kind: type[_Table]) -> _Table:
    known = {_known(key, kind.__struct_fields__): value for key, value in table.items()}
    try:
        return msgspec.convert(known, kind)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).partition(" - at `$.")
        raise UsageError(problem.replace(" | null", ""), key.rstrip("`")) from None


def _hosts(pattern: _Texts | None) -> str | None:
    if pattern is None:
        return None
    joined = pattern if isinstance(pattern, str) else ",".join(pattern)
    host_patterns.expand("hosts", joined)
    return joined


def _override(table: Mapping[str, object], file: File) -> Override:
    entry = _converted(table, _Override)
    status: Any = values.choice("status", entry.status, ("ignore", "warn", "fail"))
    if status == "ignore" and not entry.reason.strip():
        raise UsageError('"ignore" needs a reason, such as the number of a ticket', "reason")
    devices = [entry.device] if isinstance(entry.device, str) else entry.device
    # An empty filter must not widen the override to every device.
    if devices is not None and not (devices and all(map(str.strip, devices))):
        raise values.usage_error("device", entry.device, "give a UUID or a serial number")
    if any(re.fullmatch(r"([a-z]+:)?\d{1,2}", each.strip()) for each in devices or ()):
        fix = "an index can change, so give the UUID or the serial number"
        raise values.usage_error("device", entry.device, fix)
    if entry.model is not None and not entry.model.strip():
        raise values.usage_error("model", entry.model, "give a model such as H100")
    return Override(
        values.as_name(entry.check),
        status,
        entry.file if file.kind == "inline" and entry.file else file.path,
        entry.reason.strip() or None,
        values.choice("cause", entry.cause, CAUSES) if entry.cause else None,
        entry.subject.strip() or None,
        _hosts(entry.hosts),
        entry.model and entry.model.strip(),
        [each.strip() for each in devices or ()],
        entry.until.isoformat() if entry.until else None,
        expired=entry.until is not None and entry.until < datetime.date.today(),
    )


def _script(table: Mapping[str, object], file: File, folder: str) -> Script:
    if isinstance(table.get("command"), str):
        raise UsageError('no shell is used, so give a list: ["program", "argument"]', "command")
    entry = _converted(table, _Script)
    if not _SCRIPT_NAME.fullmatch(name := values.as_name(entry.name)):
        raise values.usage_error("name", entry.name, "use up to 40 letters, digits and hyphens")
    if name in _RESERVED:
        raise values.usage_error("name", entry.name, "preflight uses that name; choose another")
    if not (entry.command and entry.command[0]) or "\0" in "".join(entry.command):
        raise values.usage_error("command", entry.command, "give a program and its arguments")
    if not (timeout := values.duration("timeout", entry.timeout)):
        raise values.usage_error("timeout", entry.timeout, "give a time above zero")
    scope = values.choice("scope", entry.scope, ("host", "device"))
    failure = values.choice("failure", entry.failure, ("environment", "faulty"))
    if failure == "faulty" and scope != "device":
        raise UsageError('only a device can be faulty; add scope = "device"', "failure")
    program, *arguments = entry.command
    if "/" in program and not os.path.isabs(program := _resolved(program, folder)):
        raise values.usage_error("command", program, "give the program's absolute path")
    return Script(
        name,
        [program, *arguments],
        entry.file if file.kind == "inline" and entry.file else file.path,
        timeout,
        values.choice(
            "level", entry.level or ("quick" if scope == "device" else "passive"), LEVELS
        ),
        scope,
        failure,
        _hosts(entry.hosts),
        entry.fix.strip() or None,
    )


def _entries(key: str, value: object) -> Iterator[tuple[str, dict[str, object]]]:
    """Yield each table of an array, with its place for an error's message."""
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise UsageError(f"start each one with [[{key}]], in double brackets", key)
    for number, table in enumerate(value, 1):
        yield f"{key} {number}", table


def _document(file: File) -> dict[str, Any]:
    try:
        return dict(tomllib.loads(file.content.decode("utf-8-sig")))
    except UnicodeError:
        raise UsageError("it is not in UTF-8; save it in that encoding") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"it is not valid TOML: {text.clip(str(error), 200)}") from None


def _our_table(file: File) -> dict[str, Any]:
    """Return the whole document, or `[tool.preflight]` if the file is a pyproject.toml."""
    document = _document(file)
    if file.kind != "project" and os.path.basename(file.path) != "pyproject.toml":
        return document
    tools = document.get("tool")
    table = tools.get("preflight", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise UsageError("write it as the table [tool.preflight]", "tool.preflight")
    return table


def _add(layer: Layer, key: str, value: object, file: File) -> None:
    folder = "" if file.kind == "inline" else os.path.dirname(file.path)
    if file.kind == "project" and key not in PROJECT_OPTIONS:
        allowed = text.listed(PROJECT_OPTIONS)
        raise UsageError(f"a project's file is not trusted, so it may set only {allowed}", key)
    if key == "limits":
        with _within(key):
            layer.limits.update(_limits(value))
    elif key in _TABLES:
        for place, table in _entries(key, value):
            with _within(place):
                if key == "override":
                    layer.overrides.append(_override(table, file))
                    continue
                script = _script(table, file, folder)
                if any(each.name == script.name for each in layer.scripts):
                    raise values.usage_error(
                        "name", script.name, "an earlier script already has this name"
                    )
                layer.scripts.append(script)
    else:
        layer.options[key] = _option(key, value, folder)


def parse(file: File) -> Layer:
    layer = Layer(file.kind, file.path, {}, {}, [], [])
    with _within(file.path):
        for key, value in _our_table(file).items():
            _add(layer, _known(key, (*FILE_ROWS, *_TABLES)), value, file)
    return layer
