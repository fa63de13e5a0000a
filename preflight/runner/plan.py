"""Decides which checks a run includes, and makes sure that each of them has a result."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from preflight.checks import CHECKS
from preflight.config import merge as config
from preflight.core import options as option_rows
from preflight.core import values
from preflight.core.check_spec import LEVELS, CheckSpec
from preflight.core.errors import UsageError
from preflight.core.finding import Finding, failed, skipped
from preflight.core.options import FILE_ROWS, Options
from preflight.core.policy import Policy
from preflight.host import claims, device_lock

_CHECK_OF_OPTION = {
    "min_free": "free-memory",
    "min_disk": "disk",
    "min_shm": "shm",
    "min_ports": "rdma",
    "path": "paths",
}


def _checks(options: Options) -> dict[str, CheckSpec]:
    """Return our own checks, and then the site's scripts."""
    return {**CHECKS, **{name: script.row() for name, script in options.policy.scripts.items()}}


def _columns(options: Options) -> list[str]:
    return list(dict.fromkeys(check.column for check in _checks(options).values() if check.column))


def _is_in(check: CheckSpec, names: frozenset[str]) -> bool:
    """`--only` and `--skip` take the name of a check, or the heading of its column in the table."""
    return check.name in names or check.column in names


def _meant_by(name: str, options: Options) -> list[CheckSpec]:
    return [check for check in _checks(options).values() if _is_in(check, frozenset([name]))]


@contextlib.contextmanager
def naming_files(given: Mapping[str, object], policy: Policy) -> Iterator[None]:
    """If an option from a file is refused, name that file and its key in place of the flag."""
    try:
        yield
    except UsageError as error:
        name = (error.option or "").lstrip("-").replace("-", "_")
        if file := policy.file_of(name, given):
            raise UsageError(
                f"{file}: {name}{str(error).removeprefix(str(error.option))}"
            ) from None
        raise


def make_options(given: Mapping[str, object], from_files: Collection[str] = FILE_ROWS) -> Options:
    """Read the configuration, and parse the options. Files set only those in `from_files`."""
    return options_of(*config.load(given, from_files))


def options_of(given: Mapping[str, object], policy: Policy) -> Options:
    """Parse the options, and refuse those that contradict each other or leave nothing to do."""
    with naming_files(given, policy):
        return _validated(option_rows.parse(given, policy))


def _is_from_file(name: str, options: Options) -> bool:
    return options.policy.file_of(name, options.given) is not None


def _with_needed_level(options: Options) -> Options:
    """Raise the level to what `--only` or a baseline needs, unless the user has chosen one."""
    has_rates = options.baseline and options.baseline.has_rates and not options.only
    asks = "baseline" if has_rates else "only"
    is_weaker = _is_from_file("level", options) and not _is_from_file(asks, options)
    if "level" in options.given and not (is_weaker and asks in options.given):
        return options
    if has_rates:
        return replace(options, level=max(options.level, "standard", key=LEVELS.index))
    named = (check for name in options.only for check in _meant_by(name, options))
    # A heading never starts a long load by itself.
    named = (check for check in named if not check.is_load or check.name in options.only)
    needed = (check.level for check in named if check.needs_context)
    return replace(options, level=max([options.level, *needed], key=LEVELS.index))


def _without_unused(options: Options) -> Options:
    """A file is for every run, so an option of it that this run has no use for is no error."""

    def without(name: str, **default: Any) -> Options:
        if not _is_from_file(name, options):
            return options
        given = {key: value for key, value in options.given.items() if key != name}
        return replace(options, given=given, **default)

    if not options.reaches("standard"):
        options = without("memory", memory=None)
    if options.level != "deep":
        options = without("duration")
    if options.level == "passive":
        options = without("framework", framework=frozenset())
    if not options.framework:
        options = without("python", python=None)
    return options


def _with_needed_checks(options: Options) -> Options:
    """A file's `skip` or `only` must not silently cancel what a flag asks for."""
    typed = {name for name in options.given if not _is_from_file(name, options)}
    needed = {check for name, check in _CHECK_OF_OPTION.items() if name in typed}
    needed |= options.framework if "framework" in typed else set()
    if _is_from_file("only", options):
        options = replace(options, only=options.only | needed)
    if _is_from_file("skip", options):
        needed |= options.only if "only" in typed else set()
        kept = (check for name in options.skip for check in _meant_by(name, options))
        skip = frozenset(check.name for check in kept if not _is_in(check, frozenset(needed)))
        options = replace(options, skip=skip)
    return options


def _validated(options: Options) -> Options:
    for flag, names in (("--only", options.only), ("--skip", options.skip)):
        for name in sorted(names):
            values.choice(flag, name, [*_checks(options), *_columns(options)])
    options = _with_needed_checks(_without_unused(_with_needed_level(options)))
    _refuse_conflicts(options)
    _refuse_empty_plan(options)
    if options.lock_dir:
        claims.prepare_folder(options.lock_dir)
    tokens = device_lock.inherited_tokens() | device_lock.open_reservations
    return replace(options, reservations=tokens)


def _refuse_conflicts(options: Options) -> None:
    given, memory = options.given, options.memory
    if options.timeout == 0:
        raise values.usage_error("--timeout", given["timeout"], "give a time above zero")
    if "only" in given and not options.only:
        raise values.usage_error("--only", given["only"], "name a check, or omit this option")
    if options.framework and options.level == "passive":
        raise UsageError(
            "--level passive runs nothing on a device; remove one of the two options", "--framework"
        )
    if options.python and not options.framework:
        raise UsageError(
            "this option applies only to --framework; name a framework, or omit this option",
            "--python",
        )
    if memory and memory.value < (0.001 if memory.is_percent else 1 << 20):
        raise values.usage_error("--memory", given["memory"], "give at least 1MiB")
    if memory and not options.reaches("standard"):
        raise UsageError(
            "this option applies only to the memory test; pass --level standard too", "--memory"
        )
    if "duration" in given and options.level != "deep":
        raise UsageError(
            "this option applies only to --level deep; pass --level deep too, or use --timeout",
            "--duration",
        )
    if options.level == "deep" and options.duration >= (options.timeout or math.inf):
        raise values.usage_error("--timeout", given["timeout"], "give more than --duration")


def _refuse_empty_plan(options: Options) -> None:
    for name in sorted(options.only):
        if all(reasons := [why_not(check, options) for check in _meant_by(name, options)]):
            raise UsageError(
                f"{name} cannot run ({reasons[0]}); remove one of the two options", "--only"
            )
    on_devices = [check for check in planned(options) if not check.on_host]
    backends = set(options.device.backends())
    probes = [c for c in on_devices if c.needs_context and backends.intersection(c.backends)]
    if options.level == "deep" and not any(check.scope == "device" for check in probes):
        raise UsageError(
            "--level deep has no probe left to repeat; name a probe, or use --level standard",
            "--level",
        )
    if options.only:
        return
    if not any(backends.intersection(check.backends) for check in on_devices):
        raise UsageError("no check of these devices is left to run; skip fewer checks", "--skip")
    if options.level != "passive" and not probes:
        raise UsageError(
            "no probe is left to run; skip fewer checks, or pass --level passive", "--skip"
        )


def why_not(check: CheckSpec, options: Options, backend: str | None = None) -> str | None:
    """Say why a check is left out of this run, or off this back end. None means that it is in."""
    if _is_in(check, options.skip):
        return "excluded by --skip"
    if check.name in options.policy.for_other_hosts:
        return "not for this host"
    if check.framework and check.framework not in options.framework:
        return f"it needs --framework {check.framework}"
    if options.only and not _is_in(check, options.only):
        return "not named in --only"
    if check.needs_context and options.level == "passive":
        return "--level passive runs nothing on a device"
    if not options.reaches(check.level) and (check.needs_context or check.name not in options.only):
        return f"it needs --level {check.level} or higher"
    return None if backend in (None, *check.backends) else f"not for {backend} devices"


def planned(options: Options, backend: str | None = None) -> list[CheckSpec]:
    return [check for check in _checks(options).values() if not why_not(check, options, backend)]


def _is_listed(check: CheckSpec, options: Options) -> bool:
    """Whether a report names the check even if it is skipped."""
    if check.framework and check.framework not in options.framework:
        return False
    return check.level == "quick" or not check.needs_context or options.reaches(check.level)


def complete(
    findings: dict[str, Finding],
    options: Options,
    backend: str | None = None,
    halt_reason: str | None = None,
) -> dict[str, Finding]:
    """Return the findings of a device of this back end, or of the host, in the report's order.

    A check that was left out becomes a skip. A planned check with no result becomes an error.
    A check that had to run, but could not, fails.
    """
    checks = [check for check in _checks(options).values() if check.on_host == (backend is None)]
    probes = {check.name for check in planned(options) if check.needs_context} & set(CHECKS)
    required = {*options.only, *options.framework}
    if not any(findings[name].ran for name in probes & set(findings)):
        required |= probes
    for heading in options.only & set(_columns(options)):  # at least one of its checks has to run
        members = {check.name for check in _meant_by(heading, options)}
        if not any(findings[name].ran for name in members & set(findings)):
            required |= members
    ordered = {}
    for check in checks:
        finding = findings.get(check.name)
        left_out = why_not(check, options, backend)
        if finding is None and (reason := left_out or halt_reason):
            if not _is_listed(check, options):
                continue
            finding = skipped(reason, expected=bool(left_out))
        elif finding and check.scope == "device" and check.needs_context and not check.is_load:
            # A probe skips if the device lacks a feature. If software is missing, it warns.
            # A load is the purpose of the deep level, so its skip is always shown.
            finding = replace(finding, expected_skip=True)
        finding = finding or failed("internal", "it was planned, but gave no result", ran=False)
        is_required = check.name in required and not halt_reason and not why_not(check, options)
        if is_required and not finding.ran and not finding.is_failure:
            finding = replace(finding, status="fail", cause=finding.cause or "check-unavailable")
        ordered[check.name] = finding
    return {**ordered, **{name: findings[name] for name in findings if name not in ordered}}
