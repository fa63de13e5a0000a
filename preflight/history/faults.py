"""Remembers faults. Only proof clears one: the same check passes, at least as thoroughly."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from preflight.checks import COMPARE, MONITORING, SOAK, XID, row_of
from preflight.config import overrides
from preflight.core import metrics, text
from preflight.core.check_spec import LEVELS, SITE_COLUMN, CheckSpec
from preflight.core.finding import Finding
from preflight.core.options import Options
from preflight.core.report import CheckResult, DeviceReport, Report, time_stamp
from preflight.core.severity import verdict_of
from preflight.core.values import Amount
from preflight.history import repairs
from preflight.history.state import CLEARED, MISSING, REPLACED, Depth, Fault, State

_DEFAULT_MEMORY = Amount(90, is_percent=True)
_SAME_SIZE = 0.98  # the free memory of an idle device differs a little from run to run
_MAX_LUCKY_PASS = 0.01
_GONE = (MISSING, REPLACED, CLEARED)
# The vendor's library uses units that our own code does not. More devices mean more paths.
_MORE_IS_BETTER = (metrics.TUNED, metrics.DEVICES)
# With a warning of these causes, a check has still done its work.
_MILD = ("degraded", "memory-fault", "link-fault", "hardware-alarm", "network-port")


def _has_passed(check: CheckResult) -> bool:
    status = (check.override or check).status  # a waiver proves nothing
    if status != "warn":
        return status == "pass"
    # A reading is complete on a shared device too. A probe with this cause has not run.
    is_shared_reading = check.cause == "device-occupied" and not row_of(check.name).needs_context
    return check.cause in _MILD or is_shared_reading


def _has_no_failure(device: DeviceReport) -> bool:
    return all((check.override or check).status not in ("fail", "error") for check in device.checks)


def has_passed_step(row: CheckSpec, device: DeviceReport) -> bool:
    """Tell whether a step that the report does not name has run. It is named only if it fails."""
    return row.level == "passive" or (device.probed and _has_no_failure(device))


def _depends_on_memory(check: str, depth: Depth) -> bool:
    return any(row_of(name).uses_memory for name in (check, *depth.probes))


def _tested_bytes(device: DeviceReport) -> float:
    return max((check.metrics.get(metrics.TESTED_BYTES, 0) for check in device.checks), default=0)


def _level(row: CheckSpec, device: DeviceReport, options: Options) -> str:
    """Return the level that a fault really needed. A reading without a probe needed no load."""
    if row.needs_context:  # a failure to identify the device goes under `init` at any level
        return max(options.level, row.level, key=LEVELS.index)
    is_own_load = row is COMPARE or row.column == SITE_COLUMN
    return options.level if device.probed and not is_own_load else "passive"


def _runs_to_clear(check: CheckResult) -> int:
    """Return so many runs that a device which still has this fault would rarely pass them all."""
    rate = check.metrics.get(metrics.ODD_RUNS, 1) / (check.metrics.get(metrics.RUNS, 1) + 1)
    return math.ceil(math.log(_MAX_LUCKY_PASS) / math.log(1 - rate))


def _depth(check: CheckResult, device: DeviceReport, options: Options) -> Depth:
    row = row_of(check.name)
    depth = Depth(_level(row, device, options))
    depth.duration = options.duration if depth.level == "deep" else 0
    depth.settings = {k: v for k, v in check.metrics.items() if k in _MORE_IS_BETTER}
    if check.metrics.get(metrics.LINKS_UP) == 0:  # which is only a warning in a job with one GPU
        depth.settings[metrics.LINKS_UP] = 1
    depth.failed_queries = check.metrics.get(metrics.FAILED_QUERIES, 0)
    if row is COMPARE:
        depth.command_key, depth.settings[metrics.RUNS] = options.command_key, _runs_to_clear(check)
    if row is XID:
        depth.xid_window, depth.ignored_xids = options.xid_window, sorted(options.ignore_xid)
    if row.again:  # such a reading may show what the load has caused
        ran = (row_of(c.name) for c in device.checks if _has_passed(c) or verdict_of(c) == "faulty")
        depth.probes = [each.name for each in ran if each.scope == "device" and each.needs_context]
    if _depends_on_memory(check.name, depth):
        depth.memory, depth.tested_bytes = options.memory, _tested_bytes(device)
    return depth


def _covers_memory(depth: Depth, device: DeviceReport, options: Options) -> bool:
    """Tell whether this run has tested at least as much memory."""
    if any(check.cause == "device-occupied" for check in device.checks):
        return False  # the other process may hold the bad memory
    if depth.tested_bytes and (tested := _tested_bytes(device)):
        return tested >= _SAME_SIZE * depth.tested_bytes
    if options.memory == depth.memory:
        return True
    needed = Amount(*depth.memory) if depth.memory else _DEFAULT_MEMORY
    if options.memory and options.memory.is_percent == needed.is_percent:
        return options.memory.value >= needed.value
    metric = metrics.TESTED_PERCENT if needed.is_percent else metrics.TESTED_BYTES
    return any(check.metrics.get(metric, 0) >= needed.value for check in device.checks)


def _is_as_thorough(fault: Fault, device: DeviceReport, options: Options) -> bool:
    depth = fault.depth
    passed = {check.name for check in device.checks if _has_passed(check)}
    if not options.reaches(depth.level) or not passed.issuperset(depth.probes):
        return False
    if depth.command_key not in (None, options.command_key):
        return False
    if depth.level != "passive" and not device.probed:
        return False
    # The deep level stops at its first failure.
    has_lasted = SOAK.name in passed and _has_no_failure(device)
    if depth.level == "deep" and not (has_lasted and options.duration >= depth.duration):
        return False
    if depth.ignored_xids is not None and (
        options.xid_window < depth.xid_window or not options.ignore_xid.issubset(depth.ignored_xids)
    ):
        return False
    return not _depends_on_memory(fault.check, depth) or _covers_memory(depth, device, options)


def _has_check_passed(fault: Fault, device: DeviceReport) -> bool:
    row, checks = row_of(fault.check), {check.name: check for check in device.checks}
    if fault.check not in checks:
        return row.scope == "step" and has_passed_step(row, device)
    check, depth = checks[fault.check], fault.depth
    is_partial = check.metrics.get(metrics.FAILED_QUERIES, 0) > depth.failed_queries
    if (is_partial or MONITORING.name in checks) and not row.needs_context:
        return False  # it may have passed without the query that showed the fault
    is_weaker = any(check.metrics.get(name, 0) < value for name, value in depth.settings.items())
    return _has_passed(check) and not is_weaker


def _took_part(check: str, devices: Mapping[str, DeviceReport]) -> list[str]:
    """Return the records of the devices on which a check of a group ran."""
    if row_of(check).scope != "group":
        return []
    return [
        record
        for record, device in devices.items()
        if any(each.name == check and each.status != "skip" for each in device.checks)
    ]


def _recurs(old: Fault, new: Fault) -> bool:
    """The tested bytes differ a little from run to run, so they do not make a fault a new one."""
    same_size = replace(new.depth, tested_bytes=old.depth.tested_bytes)
    return (old.check, old.depth) == (new.check, same_size)


def update(
    state: State, record: str, devices: Mapping[str, DeviceReport], report: Report, options: Options
) -> None:
    """Forget the faults that this run disproves, and remember those that it has found.

    `devices` has the devices of the run, by the names of their records.
    """
    past, device = state.devices[record], devices[record]

    def is_in_place(partner: str) -> bool:
        known = state.devices.get(partner)
        return known is not None and known.host == past.host and known.outcome not in _GONE

    def is_disproved(fault: Fault) -> bool:
        # A run that began while this one was going may have seen the device later than we did.
        is_newer = report.started < fault.started <= time_stamp()
        partners = set(filter(is_in_place, fault.depth.partners))
        if is_newer or not partners.issubset(_took_part(fault.check, devices)):
            return False
        return _has_check_passed(fault, device) and _is_as_thorough(fault, device, options)

    was_faulty = bool(past.faults) or past.outcome == CLEARED
    disproved = list(filter(is_disproved, past.faults))
    past.faults = [fault for fault in past.faults if fault not in disproved]
    repairs.update_device(past, disproved, device)
    for check in device.checks:
        if verdict_of(check) == "faulty":
            depth = replace(
                _depth(check, device, options), partners=_took_part(check.name, devices)
            )
            summary, replay = text.printable(check.summary), text.printable(report.replay or "")
            if depth.command_key:  # both may hold the command's arguments, which are not stored
                summary, replay = f"a command's problem was specific to {check.subject}", ""
            new = Fault(check.name, str(check.cause), summary, report.started, depth, replay)
            new.boot, new.event_age = repairs.boot_id(), check.metrics.get(metrics.EVENT_AGE, 0)
            for old in [fault for fault in past.faults if _recurs(fault, new)]:
                depth.tested_bytes = max(depth.tested_bytes, old.depth.tested_bytes)
                past.faults.remove(old)
            past.faults.append(new)
    past.episodes += bool(past.faults) and not was_faulty


def decision(report: Report, fault: Fault, cards: Sequence[overrides.Card]) -> overrides.Decision:
    """An override of a check applies to its remembered faults too. They stay in the file."""
    return overrides.decide(report.overrides, fault.check, Finding("fail", "", fault.cause), cards)
