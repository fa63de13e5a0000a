"""Remembers faults. Only proof clears one: the same check passes, at least as thoroughly."""

from __future__ import annotations

from preflight.checks import MONITORING, SOAK, XID, row_of
from preflight.core import metrics, text
from preflight.core.check_spec import CheckSpec
from preflight.core.options import Options
from preflight.core.report import CheckResult, DeviceReport, Report, time_stamp
from preflight.core.severity import verdict_of
from preflight.core.values import Amount
from preflight.history.state import Depth, DeviceState, Fault

_DEFAULT_MEMORY = Amount(90, is_percent=True)
# The vendor's library uses units that our own code does not. More devices mean more paths.
_MORE_IS_BETTER = (metrics.TUNED, metrics.DEVICES)
# With a warning of these causes, a check has still done its work.
_MILD = ("degraded", "memory-fault", "link-fault", "hardware-alarm", "network-port")


def _has_passed(check: CheckResult) -> bool:
    if check.status != "warn":
        return check.status == "pass"
    # A reading is complete on a shared device too. A probe with this cause has not run.
    is_shared_reading = check.cause == "device-occupied" and not row_of(check.name).needs_context
    return check.cause in _MILD or is_shared_reading


def _has_no_failure(device: DeviceReport) -> bool:
    return all(verdict_of(check) == "healthy" for check in device.checks)


def has_passed_step(row: CheckSpec, device: DeviceReport) -> bool:
    """Tell whether a step that the report does not name has run. It is named only if it fails."""
    return row.level == "passive" or (device.probed and _has_no_failure(device))


def _depends_on_memory(check: str, depth: Depth) -> bool:
    return any(row_of(name).uses_memory for name in (check, *depth.probes))


def _depth(check: CheckResult, device: DeviceReport, options: Options) -> Depth:
    row = row_of(check.name)
    depth = Depth(options.level, duration=options.duration if options.level == "deep" else 0)
    depth.settings = {k: v for k, v in check.metrics.items() if k in _MORE_IS_BETTER}
    if row is XID:
        depth.xid_window, depth.ignored_xids = options.xid_window, sorted(options.ignore_xid)
    if row.again:  # such a reading may show what the load has caused
        ran = (row_of(c.name) for c in device.checks if _has_passed(c) or verdict_of(c) == "faulty")
        depth.probes = [each.name for each in ran if each.scope == "device" and each.needs_context]
    if _depends_on_memory(check.name, depth):
        depth.memory = options.memory
    return depth


def _covers_memory(depth: Depth, device: DeviceReport, options: Options) -> bool:
    """Tell whether this run has tested at least as much memory."""
    if any(check.cause == "device-occupied" for check in device.checks):
        return False  # the other process may hold the bad memory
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
    if MONITORING.name in checks and not row.needs_context:
        return False  # it may have passed without the reading that showed the fault
    check, needed = checks[fault.check], fault.depth.settings.items()
    return _has_passed(check) and all(check.metrics.get(name, 0) >= value for name, value in needed)


def update(past: DeviceState, device: DeviceReport, report: Report, options: Options) -> None:
    """Forget the faults that this run disproves, and remember those that it has found."""

    def is_disproved(fault: Fault) -> bool:
        # A run that began while this one was going may have seen the device later than we did.
        is_newer = report.started < fault.started <= time_stamp()
        has_proof = _has_check_passed(fault, device) and _is_as_thorough(fault, device, options)
        return has_proof and not is_newer

    past.faults = [fault for fault in past.faults if not is_disproved(fault)]
    for check in device.checks:
        if verdict_of(check) == "faulty":
            depth, summary = _depth(check, device, options), text.printable(check.summary)
            replay = report.replay and text.printable(report.replay)
            past.faults = [f for f in past.faults if (f.check, f.depth) != (check.name, depth)]
            past.faults.append(
                Fault(check.name, str(check.cause), summary, report.started, depth, replay)
            )
