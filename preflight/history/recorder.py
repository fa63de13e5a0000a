"""Adds what the past says to a report, and records the run."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from preflight.core import text
from preflight.core.causes import EXIT_CODES, Verdict
from preflight.core.errors import HistoryError
from preflight.core.finding import warned
from preflight.core.options import Options
from preflight.core.report import RATE, CheckResult, DeviceReport, Report, seconds_of, time_stamp
from preflight.core.severity import is_problem, severity, verdict_of, worst
from preflight.history import device_rules, host_rules, store
from preflight.history.state import HEALTHY, DeviceState, State
from preflight.history.store import Entry

CELSIUS = "temperature"
# Each of these is news once. That it is gone in the next run is no news.
_EVENTS = (device_rules.GROWN, host_rules.DRIVER)


def _key(device: DeviceReport, state: State) -> str:
    """A card that no longer says who it is goes by the place that it had."""
    there = (key for key, known in state.devices.items() if known.id == device.id)
    return device.key or max(there, key=lambda k: state.devices[k].last_seen, default=device.id)


def _outcome(checks: Sequence[CheckResult]) -> str:
    """Put a verdict and its causes into words, as in `faulty (wrong-result)`."""
    lasting = [check for check in checks if is_problem(check) and check.name not in _EVENTS]
    verdict = worst(map(verdict_of, lasting))
    # Jobs come and go, so being in use counts only where it decides the verdict.
    causes = {str(c.cause) for c in lasting if c.cause != "device-occupied" or verdict == "busy"}
    if verdict == "faulty":  # a remembered fault has only its own cause
        causes = {str(check.cause) for check in lasting if verdict_of(check) == "faulty"}
    return f"{verdict} ({', '.join(sorted(causes))})" if causes else verdict


def _changes(before: str, now: str, checks: Sequence[CheckResult]) -> list[str]:
    events = [text.printable(check.summary) for check in checks if check.name in _EVENTS]
    return [*([f"{before} -> {now}"] if now != before else []), *events]


def _failure(checks: Sequence[CheckResult]) -> str | None:
    """Return the cause of this run's own failure. Being busy or interrupted is none."""
    failures = (c for c in checks if verdict_of(c) not in ("healthy", "busy"))
    own = [c for c in failures if c.name != device_rules.REMEMBERED and c.cause != "interrupted"]
    return max(own, key=severity).cause if own else None


def _entry(device: DeviceReport, key: str, past: DeviceState) -> Entry:
    before = past.outcome
    past.outcome = _outcome(device.checks) if device.checked else before
    samples = list(device_rules.metrics_of(device, RATE).items())
    samples += [(CELSIUS, value) for value in device_rules.metrics_of(device, "celsius").values()]
    code = EXIT_CODES[device.verdict] if device.checked else None
    changes = _changes(before, past.outcome, device.checks)
    return Entry(key, code, _failure(device.checks), device.probed, samples, changes)


def compare(
    report: Report, state: State, options: Options, is_partial: bool = False
) -> tuple[Report, list[Entry]]:
    """Return the report with what the past adds, and the rows to store. Updates `state`."""
    devices, entries = [], []
    for device in report.devices:
        past = state.devices.setdefault(key := _key(device, state), DeviceState())
        if not device.key and past.name:
            device = replace(device, name=past.name, uuid=past.uuid, pci=past.pci)
        devices.append(device_rules.judge(device, past, options, report.started))
        entries.append(_entry(devices[-1], key, past))
    found = host_rules.judge(report, state, options, is_partial)
    checks = (*report.checks, *(finding.result(name) for name, finding in found.items()))
    own: Verdict = worst(verdict_of(check, options.strict) for check in checks)
    view = host_rules.view_of(options)
    before, state.outcomes[view] = state.outcomes.pop(view, HEALTHY), _outcome(checks)
    changes = _changes(before, state.outcomes[view], checks)
    entries.append(Entry(None, EXIT_CODES[own], _failure(checks), changes=changes))
    owners = [*(device.id for device in devices), "host"]
    return replace(
        report,
        verdict=worst([report.verdict, own, *(d.verdict for d in devices if d.checked)]),
        checks=checks,
        devices=tuple(devices),
        changes=tuple(f"{who}: {c}" for who, entry in zip(owners, entries) for c in entry.changes),
    ), entries


def record(path: str, report: Report, options: Options, is_partial: bool) -> Report:
    """If the file cannot be written, what can be read from it still counts."""
    try:
        with store.opened(path, write=True) as database:
            judged, entries = compare(report, state := store.load(database), options, is_partial)
            store.save(database, state)
            store.append(database, seconds_of(report.started), entries)
        return judged
    except HistoryError as error:
        problem = warned("bad-history", f"{error}; it is unchanged, and this run is not in it")
    with contextlib.suppress(HistoryError), store.opened(path) as database:
        report, _ = compare(report, store.load(database), options, is_partial)
    return replace(
        report,
        verdict=worst([report.verdict, problem.verdict(options.strict)]),
        checks=(*report.checks, problem.result("history-file")),
        changes=(*report.changes, "host: the history cannot be kept"),
    )


def preview(path: str, device: DeviceReport, options: Options) -> DeviceReport:
    """Judge one device by its past, and store nothing."""
    with contextlib.suppress(HistoryError), store.opened(path) as database:
        state = store.load(database)
        past = state.devices.get(_key(device, state), DeviceState())
        return device_rules.judge(device, past, options, time_stamp())
    return device
