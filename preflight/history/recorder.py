"""Adds what the past says to a report, and records the run."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import replace

from preflight.checks import CHECKS, MONITORING
from preflight.core import rates, text
from preflight.core.causes import EXIT_CODES, Verdict
from preflight.core.errors import HistoryError
from preflight.core.finding import warned
from preflight.core.options import Options
from preflight.core.report import CheckResult, DeviceReport, Report, seconds_of, time_stamp
from preflight.core.severity import is_problem, severity, verdict_of, worst
from preflight.history import device_rules, host_rules, store
from preflight.history.state import HEALTHY, DeviceState, Problem, State
from preflight.history.store import Entry

_IN_USE, _MAX_UNTOLD = "device-occupied", 50
CELSIUS = "temperature"
# Each of these is news once. That it is gone in the next run is no news.
_EVENTS = (device_rules.GROWN, host_rules.DRIVER)


def _keys(report: Report, state: State, view: str) -> list[str]:
    """A card that no longer says who it is goes by its place, if all others have kept theirs."""
    before = state.views.get(view, [])
    now = [None if device_rules.has_lost_key(device) else device.key for device in report.devices]
    if len(before) == len(now) and all(key in (None, old) for key, old in zip(now, before)):
        return before
    return [device.key or device.id for device in report.devices]


def _lasting(checks: Sequence[CheckResult]) -> dict[str, Problem]:
    return {
        check.name: Problem(check.status, check.cause)
        for check in checks
        if is_problem(check) and check.name not in _EVENTS
    }


def _was_looked_at(name: str, device: DeviceReport) -> bool:
    """Tell whether this run would have shown the problem that a check had."""
    if name in CHECKS:
        return any(check.name == name and check.status != "skip" for check in device.checks)
    if name == device_rules.SLOWER:
        return any(rates.of(device))
    return device.probed or name == MONITORING


def _outcome(problems: Collection[Problem]) -> str:
    """Put a verdict and its causes into words, as in `faulty (wrong-result)`."""
    verdict = worst(map(verdict_of, problems))
    # Jobs come and go, so being in use counts only where it decides the verdict.
    causes = {str(p.cause) for p in problems if p.cause != _IN_USE or verdict == "busy"}
    if verdict == "faulty":  # a remembered fault has only its own cause
        causes = {str(each.cause) for each in problems if verdict_of(each) == "faulty"}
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
    """A problem that this run did not look for is not over. Faults have their own rule."""
    kept = {name: each for name, each in past.problems.items() if not _was_looked_at(name, device)}
    problems, before = {**kept, **_lasting(device.checks)}, past.outcome
    if device.checked:
        past.outcome = _outcome(problems.values())
        past.problems = {
            name: each
            for name, each in problems.items()
            if verdict_of(each) != "faulty" and each.cause not in (_IN_USE, "interrupted")
        }
    samples = [(f"{rate.name}, {rate.unit}", rate.value) for rate in rates.of(device)]
    if temperatures := device_rules.metrics_of(device, "celsius").values():
        samples.append((CELSIUS, max(temperatures)))
    verdict = worst([device.verdict, *map(verdict_of, kept.values())])
    code = EXIT_CODES[verdict] if device.checked else None
    changes = _changes(before, past.outcome, device.checks)
    return Entry(key, code, _failure(device.checks), device.probed, samples, changes)


def compare(
    report: Report, state: State, options: Options, is_for_job: bool = False
) -> tuple[Report, list[Entry]]:
    """Return the report with what the past adds, and the rows to store. Updates `state`."""
    devices, entries, view = [], [], host_rules.view_of(options)
    for device, key in zip(report.devices, _keys(report, state, view)):
        past = state.devices.setdefault(key, DeviceState())
        if key != (device.key or device.id):
            device = replace(device, name=past.name, uuid=past.uuid, pci=past.pci)
        devices.append(device_rules.judge(device, past, options, report.started))
        entries.append(_entry(devices[-1], key, past))
    found = host_rules.judge(report, state, options, is_for_job)
    checks = (*report.checks, *(finding.result(name) for name, finding in found.items()))
    own: Verdict = worst(verdict_of(check, options.strict) for check in checks)
    before, state.outcomes[view] = (
        state.outcomes.pop(view, HEALTHY),
        _outcome(_lasting(checks).values()),
    )
    changes = _changes(before, state.outcomes[view], checks)
    entries.append(Entry(None, EXIT_CODES[own], _failure(checks), changes=changes))
    owners = [*(device.id for device in devices), "host"]
    news = [f"{who}: {change}" for who, entry in zip(owners, entries) for change in entry.changes]
    # What a job's own check finds lands in that job's log, so the next plain run says it again.
    if is_for_job:
        state.untold = [*state.untold, *(f"{each}, at {report.started}" for each in news)][
            -_MAX_UNTOLD:
        ]
    else:
        news, state.untold = [*state.untold, *news], []
    return replace(
        report,
        verdict=worst([report.verdict, own, *(d.verdict for d in devices if d.checked)]),
        checks=checks,
        devices=tuple(devices),
        changes=tuple(news),
    ), entries


def record(path: str, report: Report, options: Options, is_for_job: bool) -> Report:
    """If the file cannot be written, what can be read from it still counts."""
    try:
        with store.opened(path, write=True) as database:
            judged, entries = compare(report, state := store.load(database), options, is_for_job)
            store.save(database, state)
            store.append(database, seconds_of(report.started), entries)
        return judged
    except HistoryError as error:
        problem = warned("bad-history", f"{error}; it is unchanged, and this run is not in it")
    with contextlib.suppress(HistoryError), store.opened(path) as database:
        report, _ = compare(report, store.load(database), options, is_for_job)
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
        past = state.devices.get(device.key or device.id, DeviceState())
        return device_rules.judge(device, past, options, time_stamp())
    return device
