"""Distinguishes a repaired fault from one that is only no longer visible.

A pass clears a remembered fault, so that jobs can run. A node that was taken out of service needs
more before it returns by itself: a sign that someone did what the fault asked for.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from preflight.checks import COMPARE, FEWER_DEVICES, XID
from preflight.core import metrics, text
from preflight.core.report import CheckResult, DeviceReport, seconds_of
from preflight.core.severity import verdict_of
from preflight.history.state import Depth, DeviceState, Fault, HostState
from preflight.host import procfs

# The driver keeps these states until the device is reset, so their end shows a reset.
_ENDS_WITH_RESET = (
    ("ecc", "memory-fault"),
    ("memory-repair", "memory-fault"),
    ("health", "device-lost"),
)
_CHECKS_FOR_RESET = (XID.name, "links", FEWER_DEVICES.name)
_CAUSES_FOR_RESET = ("device-lost", "hang")


def boot_id() -> str | None:
    return procfs.read("/proc/sys/kernel/random/boot_id").strip() or None


def needs_repair(check: CheckResult) -> bool:
    """Tell whether a problem stays open after it stops showing. That of a dead driver does not."""
    is_gone = check.name == FEWER_DEVICES.name and check.status == "fail"
    return is_gone or verdict_of(check) == "faulty"


def asks_for_reset(fault: Fault) -> bool:
    """Any other fault, such as wrong data, needs a new card or a person's decision."""
    if (fault.check, fault.cause) in _ENDS_WITH_RESET or fault.check in _CHECKS_FOR_RESET:
        return True
    return fault.cause in _CAUSES_FOR_RESET and fault.check != COMPARE.name


def _still_open(faults: Iterable[Fault]) -> list[Fault]:
    """Keep the latest fault of each kind, unless it asked for a reboot and the host has had one."""
    boot, latest = boot_id(), {(fault.check, fault.cause): fault for fault in faults}

    def has_rebooted(fault: Fault) -> bool:
        return bool(boot and fault.boot and boot != fault.boot)

    return [each for each in latest.values() if not (asks_for_reset(each) and has_rebooted(each))]


def update_device(past: DeviceState, passed: Sequence[Fault], device: DeviceReport) -> None:
    """`passed` are the remembered faults that this run has cleared."""
    shown = (fault.started for fault in passed if (fault.check, fault.cause) in _ENDS_WITH_RESET)
    past.reset_after = max([past.reset_after, *shown])
    is_reset_logged = any(check.metrics.get(metrics.RESET_LOGGED) for check in device.checks)

    def was_reset(fault: Fault) -> bool:
        if fault.check == XID.name and is_reset_logged:
            return True
        if not (past.reset_after and asks_for_reset(fault)):
            return False
        return seconds_of(fault.started) - fault.event_age <= seconds_of(past.reset_after)

    past.unrepaired = [f for f in _still_open([*past.unrepaired, *passed]) if not was_reset(f)]


def update_host(host: HostState, results: Sequence[CheckResult], started: str) -> None:
    """Note the faults that belong to no device of the report, such as that of a lost device."""
    found = [
        Fault(c.name, str(c.cause), text.printable(c.summary), started, Depth("passive"))
        for c in results
        if needs_repair(c)
    ]
    for fault in found:
        fault.boot = boot_id()
    host.unrepaired = _still_open([*host.unrepaired, *found])


def describe(fault: Fault) -> str:
    need = "a reset or a reboot" if asks_for_reset(fault) else "a new part"
    return f"{fault.cause} in {fault.check} at {fault.started} needs {need}, or --clear"
