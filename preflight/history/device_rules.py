"""Compares a device with its own past. Each rule also brings the remembered state up to date."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from dataclasses import replace

from preflight.checks import MEMORY_SWEEP
from preflight.core import counters, rates, text
from preflight.core.check_spec import LEVELS
from preflight.core.finding import Finding, warned
from preflight.core.options import Options
from preflight.core.report import DeviceReport, seconds_of
from preflight.core.severity import verdict_of, worst
from preflight.core.vendors import VARIABLES
from preflight.history.state import DeviceState, Fault

REMEMBERED, GROWN, SLOWER = "history", "history-counters", "history-rates"
_KEPT_RATES, _MIN_RATES = 20, 3
_USUAL_SWEEP_PERCENT = 90
_SLOW_SHARE = 0.75  # of the median
# With a warning of these causes, a check has still done its work.
_MILD = ("degraded", "memory-fault", "link-fault", "hardware-alarm")


def metrics_of(device: DeviceReport, ending: str) -> dict[str, float]:
    """Return the metrics whose names end so, under names such as `ecc corrected errors`."""
    return {
        f"{check.name} {name.removesuffix(ending).replace('_', ' ')}".strip(): value
        for check in device.checks
        for name, value in check.metrics.items()
        if name.endswith(ending)
    }


def clear_command(options: Options, device: DeviceState) -> str:
    name = device.uuid or device.pci or device.id
    return shlex.join(["preflight", "history", str(options.history), "--clear", name])


def had_crash(device: DeviceReport) -> bool:
    return any(check.cause == "crash" for check in device.checks)


def has_lost_key(device: DeviceReport) -> bool:
    """Tell whether a crash of DCMI hid an NPU's PCI address, which is its usual key."""
    return not device.pci and had_crash(device)


def _covers_as_much(fault: Fault, device: DeviceReport, options: Options) -> bool:
    """Tell whether a memory sweep has probably reached the word that failed."""
    if any(check.cause == "device-occupied" for check in device.checks):
        return False
    value, is_percent = fault.memory or (_USUAL_SWEEP_PERCENT, True)
    now = options.memory
    return now is None or (now.is_percent == is_percent and now.value >= value)


def _is_over(name: str, fault: Fault, device: DeviceReport, options: Options) -> bool:
    """A fault is over when its own check passes, in a run that is at least as deep."""
    if fault.level not in LEVELS or not options.reaches(fault.level):
        return False
    if had_crash(device):  # a check may have passed without the readings that showed the fault
        return False
    if fault.level == "deep" and options.duration < fault.duration:
        return False
    if name == MEMORY_SWEEP.name and not _covers_as_much(fault, device, options):
        return False
    if fault.level != "passive" and not (device.probed and device.verdict == "healthy"):
        return False
    # A step such as `release` is in a report only if it failed.
    same = [check for check in device.checks if check.name == name]
    if not same:
        return device.probed
    return same[0].status == "pass" or (same[0].status == "warn" and same[0].cause in _MILD)


def _faults(
    device: DeviceReport, past: DeviceState, options: Options, started: str
) -> Iterator[tuple[str, Finding]]:
    fresh = {check.name: check for check in device.checks if verdict_of(check) == "faulty"}
    plain = replace(device, verdict=worst(map(verdict_of, device.checks)))  # without --strict
    for name, fault in list(past.faults.items()):
        if name not in fresh and _is_over(name, fault, plain, options):
            del past.faults[name]
    for name, check in fresh.items():
        summary, depth = text.printable(check.summary), (options.memory, options.duration)
        past.faults[name] = Fault(str(check.cause), summary, started, options.level, *depth)
    for name, fault in list(past.faults.items())[:1] if not fresh else ():
        summary = f"{name} failed at {fault.started}, and has not passed since: {fault.summary}"
        fix = (
            f"Take the device out of service. After its repair, let it pass the same run, at "
            f"--level {fault.level}, "
            f"or run: {clear_command(options, past)}"
        )
        yield REMEMBERED, Finding("fail", summary, fault.cause, fix)


def grown(
    values: dict[str, float], past: dict[str, tuple[float, int]], now: int
) -> Iterator[tuple[str, Finding]]:
    """Compare counters with their last values, which are in `past` beside their times."""
    notes = []
    for name, value in values.items():
        before, then = past.get(name, (value, now))
        notes.append(counters.growth(name, before, value, now - then))
        past[name] = (value, now)
    if summary := "; ".join(filter(None, notes)):
        fix = "Watch it with `preflight history`. If it keeps growing, have the hardware checked."
        yield GROWN, warned("degraded", summary, fix)


def _rates(
    device: DeviceReport, past: DeviceState, options: Options
) -> Iterator[tuple[str, Finding]]:
    slow = []
    for rate in (rate for rate in rates.of(device) if not rate.is_disturbed):
        # A rate depends on how it was measured.
        earlier = past.rates.setdefault(f"{rate.name}, {options.memory}, {rate.setting}", [])
        usual = sorted(earlier)[len(earlier) // 2] if len(earlier) >= _MIN_RATES else 0
        if rate.value < _SLOW_SHARE * usual:  # it is not kept, or slow would become the usual
            slow.append(f"{rate}, where it used to reach {rates.figure(usual)}")
        else:
            earlier[:] = [*earlier, rate.value][-_KEPT_RATES:]
    if slow:
        fix = "Check its cooling, power and links. `history --clear` makes this the usual rate."
        yield SLOWER, warned("degraded", "; ".join(slow), fix)


def judge(device: DeviceReport, past: DeviceState, options: Options, started: str) -> DeviceReport:
    """Return the device with what its past adds."""
    if device.serial and past.serial not in (None, device.serial):  # another card in its slot
        past.faults, past.counters, past.rates, past.last_probed = {}, {}, {}, None
        past.problems = {}
    if not (past.id and any(name in os.environ for name in VARIABLES)):  # prefer the host's index
        past.id = device.id
    past.name, past.last_seen = text.printable(device.name), started
    past.uuid, past.pci, past.serial = device.uuid, device.pci, device.serial or past.serial
    past.last_probed = started if device.probed else past.last_probed
    found = [
        *_faults(device, past, options, started),
        *grown(metrics_of(device, counters.COUNTER), past.counters, seconds_of(started)),
        # A CPU is always shared, so its rates say little.
        *(_rates(device, past, options) if device.key else ()),
    ]
    added = worst(finding.verdict(options.strict) for _, finding in found)
    return replace(
        device,
        verdict=worst([device.verdict, added]),
        checks=(*device.checks, *(finding.result(name) for name, finding in found)),
        checked=device.checked or added != "healthy",
        last_probed=past.last_probed,
    )
