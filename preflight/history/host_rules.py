"""Compares a host with its own past. Each rule also brings the remembered state up to date."""

from __future__ import annotations

import os
from collections.abc import Iterator

from preflight.core import text
from preflight.core.counters import COUNTER
from preflight.core.finding import Finding, failed, warned
from preflight.core.options import Options
from preflight.core.report import Report, seconds_of
from preflight.core.vendors import CONTAINER_VARIABLES, VARIABLES
from preflight.history.device_rules import clear_command, grown, has_lost_key
from preflight.history.state import GONE, DeviceState, State

MISSING, DRIVER = "history-devices", "history-driver"
_MAX_VIEWS = 64


def view_of(options: Options) -> str:
    """Name what decides which devices a run sees. Only runs with the same view are compared."""
    names = (*VARIABLES, *CONTAINER_VARIABLES)
    variables = [f"{name}={os.environ[name]}" for name in names if name in os.environ]
    return text.printable(" ".join([*map(str, options.device.wants), *variables]))


def _describe(device: DeviceState) -> str:
    names = filter(None, (device.uuid, device.pci, device.serial and f"serial {device.serial}"))
    return f"{device.id} ({', '.join([device.name, *names])}) was last seen at {device.last_seen}"


def _missing(report: Report, state: State, options: Options) -> Iterator[tuple[str, Finding]]:
    discovery = {c.name: c for c in report.checks if c.name.startswith("discover-")}
    is_unknown = (
        not discovery
        or "SLURM_JOB_ID" in os.environ
        or any(check.status in ("fail", "error") for check in discovery.values())
    )
    # A change of MIG's layout changes the instances, and a card that did not answer has no key.
    is_partitioned = any((device.uuid or "").startswith("MIG-") for device in report.devices)
    keys = [device.key for device in report.devices if device.key]
    is_unnamed = any(d.name == "unknown" or has_lost_key(d) for d in report.devices)
    if is_unknown or is_partitioned or is_unnamed:
        return
    view = view_of(options)
    before = state.views.pop(view, [])
    # If there are as many as before, a card was replaced.
    gone = [key for key in before if key not in keys] if len(keys) < len(before) else []
    state.views[view] = [*keys, *gone]
    if lost := [state.devices[key] for key in gone if key in state.devices]:
        for device in lost:
            device.outcome = GONE
        summary = f"the host had {len(before)} devices, and has {len(keys)}: "
        fix = "Look for it on the PCI bus and in the kernel log. If it was taken out on purpose, "
        fix += f"run: {clear_command(options, lost[0])}"
        yield MISSING, failed("no-device", summary + "; ".join(map(_describe, lost)), fix)


def _driver(report: Report, state: State) -> Iterator[tuple[str, Finding]]:
    now = {d.id.partition(":")[0]: text.printable(d.driver) for d in report.devices if d.driver}
    changed = [
        f"the {backend} driver has changed from {state.driver[backend]} to {version}"
        for backend, version in now.items()
        if state.driver.get(backend, version) != version
    ]
    state.driver.update(now)
    if changed:
        yield DRIVER, warned("changed", "; ".join(changed))


def judge(report: Report, state: State, options: Options, is_for_job: bool) -> dict[str, Finding]:
    """A run for a job needs only enough devices, and its report may leave the others out."""
    state.host = text.printable(report.host)
    found = dict(
        [*(() if is_for_job else _missing(report, state, options)), *_driver(report, state)]
    )
    values = {
        text.printable(f"{check.name} {name.removesuffix(COUNTER)}"): value
        for check in report.checks
        for name, value in check.metrics.items()
        if name.endswith(COUNTER)
    }
    found.update(grown(values, state.counters, seconds_of(report.started)))
    for by_view in (state.views, state.outcomes):
        for view in list(by_view)[:-_MAX_VIEWS]:
            del by_view[view]
    return found
