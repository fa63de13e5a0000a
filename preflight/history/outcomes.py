"""Tracks the outcome of a device or a host, and makes sure that each change is reported."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from preflight.checks import (
    BASELINE,
    CHANGED_DRIVER,
    FEWER_LINKS,
    GROWN_COUNTERS,
    LOWER_RATES,
    row_of,
)
from preflight.core import comparison, text
from preflight.core.check_spec import SITE_COLUMN
from preflight.core.options import Options
from preflight.core.report import CheckResult, DeviceReport
from preflight.core.severity import is_problem, verdict_of, worst
from preflight.history import faults
from preflight.history.state import HEALTHY, REPLACED, Fault, Problem, Subject, UnreportedChange

_IN_USE = "device-occupied"
_TRANSIENT = (_IN_USE, "interrupted")  # these describe a run, and not what it has checked
# Each of these is reported once. Its absence from the next run is not a change.
_EVENTS = (GROWN_COUNTERS.name, CHANGED_DRIVER.name)
_ABOUT_ALL_RATES = (BASELINE.name, LOWER_RATES.name)
_MAX_UNREPORTED = 50  # for each device, and for each host


def _was_checked(name: str, result: CheckResult | None, device: DeviceReport | None) -> bool:
    """Tell whether this run would have shown the problem that a check had."""
    row = row_of(name)
    if result is not None:
        is_skipped = result.status == "skip" and row.scope != "selection" and not result.is_waived
        return not is_skipped and result.cause not in _TRANSIENT
    if device is not None:
        return row.scope == "step" and faults.has_passed_step(row, device)
    return row.scope == "selection"


def _rates(name: str, device: DeviceReport | None) -> dict[str, float]:
    """Return the rates that a check judges, as a `Problem` holds them."""
    sizes: dict[str, float] = {}
    for sample in comparison.samples(device.checks if device else ()):
        if sample.metric.kind == "rate" and name in (sample.check, *_ABOUT_ALL_RATES):
            size = next(iter(sample.setting), None) or 1
            sizes[sample.label] = 0 if sample.is_disturbed else size
    return sizes


def _was_measured(name: str, problem: Problem, device: DeviceReport | None) -> bool:
    """Slowness ends only when the same rates are measured again, on work that is as large."""
    sizes = _rates(name, device) if problem.rates else {}
    return all(sizes.get(label, -1) >= size for label, size in problem.rates.items())


def _is_trend(result: CheckResult) -> bool:
    return result.name in (FEWER_LINKS.name, LOWER_RATES.name)


def _describe(problems: Collection[tuple[str, Problem]], remembered: Sequence[Fault]) -> str:
    """Put a verdict and its causes into words, as in `faulty (wrong-result)`."""
    verdict = "faulty" if remembered else worst(verdict_of(each) for _, each in problems)
    causes = {
        # All scripts have the same causes, so only their names tell their problems apart.
        f"{each.cause} in {name}" if row_of(name).column == SITE_COLUMN else str(each.cause)
        for name, each in problems
        # Jobs come and go, so being in use counts only where it decides the verdict.
        if each.cause != _IN_USE or verdict == "busy"
    }
    causes = {fault.cause for fault in remembered} or causes
    return f"{verdict} ({', '.join(sorted(causes))})" if causes else verdict


def update(
    past: Subject,
    results: Sequence[CheckResult],
    options: Options,
    device: DeviceReport | None = None,
    remembered: Sequence[Fault] = (),
) -> list[str]:
    """Update the outcome, and return its change. A problem stays until its check runs again."""
    by_name = {result.name: result for result in results}
    lasting = {
        name: problem
        for name, problem in past.problems.items()
        if not (
            _was_checked(name, by_name.get(name), device) and _was_measured(name, problem, device)
        )
    }
    transient = {}
    for result in results:  # so that a waiver is not announced as a repair
        if result.is_waived and result.cause not in _TRANSIENT and result.name not in _EVENTS:
            lasting[result.name] = Problem(result.status, f"{result.cause} waived")
    for result in filter(is_problem, results):
        # `remembered` has it, unless it is a comparison with the past that an override has raised.
        is_fault = device is not None and verdict_of(result) == "faulty" and not _is_trend(result)
        if result.cause in _TRANSIENT:
            transient[result.name] = Problem(result.status, result.cause)
        elif result.name not in _EVENTS and not is_fault:
            rates = _rates(result.name, device) if result.cause == "degraded" else {}
            lasting[result.name] = Problem(result.status, result.cause, rates)
    if options.is_for_job:  # that one job had to wait, or was cancelled, is not a change
        transient = {}
    before, past.problems = past.outcome, lasting
    past.outcome = _describe([*lasting.items(), *transient.items()], remembered)
    is_unchanged = past.outcome == before or (before, past.outcome) == (REPLACED, HEALTHY)
    return [] if is_unchanged else [f"{before} -> {past.outcome}"]


def events(results: Sequence[CheckResult], has_fewer_links: bool) -> list[str]:
    """Return the changes that the outcome does not show, such as one more link that is down."""
    names = (*_EVENTS, FEWER_LINKS.name) if has_fewer_links else _EVENTS
    return [text.printable(c.summary) for c in results if c.name in names and is_problem(c)]


class Changes:
    """The changes that a run reports.

    A run with `--only-changes` reports every change exactly once, whichever run has seen it. What
    a job sees goes only to that job's log, so the next run of the gate reports it too.
    """

    def __init__(self, options: Options, started: str) -> None:
        self._only_changes, self._started = options.only_changes, started
        self._is_job = options.is_for_job or options.device.has_local
        self.lines: list[str] = []

    def add_earlier(self, unreported: list[UnreportedChange], prefix: str = "") -> None:
        if self._only_changes:
            self.lines += [prefix + change.text for change in unreported]
            unreported.clear()
        elif not self._is_job:
            for change in unreported:
                if change.only_a_job_saw_it:
                    self.lines.append(prefix + change.text)
                    change.only_a_job_saw_it = False

    def add(
        self, who: str, changes: list[str], unreported: list[UnreportedChange], name_on_host: str
    ) -> None:
        """Add this run's own changes. A job may know a device by another id than its host does."""
        self.lines += [f"{who}: {change}" for change in changes]
        if not self._only_changes:
            later = (f"{name_on_host}: {change}, at {self._started}" for change in changes)
            unreported += [UnreportedChange(line, self._is_job) for line in later]
            del unreported[:-_MAX_UNREPORTED]
