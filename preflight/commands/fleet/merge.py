"""Merges the reports of many hosts into one summary."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from preflight.checks import FLEET
from preflight.commands.fleet import outliers
from preflight.config import overrides
from preflight.core import limits, verdict
from preflight.core.baseline import Baseline
from preflight.core.fleet import Diagnosis, Fleet, name_order, problems_of
from preflight.core.report import HOST, CheckResult, Report, error_report, with_checks
from preflight.core.severity import severity, worst
from preflight.runner import baseline_comparison


def _with_unique_names(reports: Sequence[Report]) -> list[Report]:
    """Number the reports that share a name. Both count, since they may be two containers'."""
    seen: Counter[str] = Counter()
    unique = []
    for report in reports:
        seen[report.host] += 1
        nth = seen[report.host]
        unique.append(replace(report, host=f"{report.host} (report {nth})") if nth > 1 else report)
    return unique


def _with_check(report: Report, owner: str, check: CheckResult) -> Report:
    if owner == HOST:
        return with_checks(report, check)
    devices = (
        replace(d, checks=(*d.checks, check)) if d.id == owner else d for d in report.devices
    )
    return replace(report, devices=tuple(devices))


def missing(reports: Sequence[Report], expected: Sequence[str]) -> list[Report]:
    """Make an error report for each expected host that has no report."""
    heard = {name for report in reports for name in (report.host, report.host.partition(".")[0])}
    silent = (name for name in expected if name not in heard)
    return [
        error_report(name, FLEET.name, "unreachable", "no file contains a report of this host")
        for name in silent
    ]


def _compared(host: Report, baseline: Baseline) -> Report:
    with limits.in_force(host.limits):
        return baseline_comparison.compare(host, baseline)


def merge(
    reports: Sequence[Report],
    strict: bool = False,
    max_age: float | None = None,
    left_out: Sequence[str] = (),
    baseline: Baseline | None = None,
) -> Fleet:
    hosts = _with_unique_names(reports)
    if baseline:
        hosts = [_compared(host, baseline) for host in hosts]
    for index, owner, warning in list(outliers.find(hosts, max_age)):
        hosts[index] = _with_check(hosts[index], owner, warning)
    hosts = [verdict.judge(overrides.apply(host), strict) for host in hosts]
    hosts.sort(key=lambda h: (-h.exit_code, h.checked, not problems_of(h), name_order(h.host)))
    diagnoses: dict[object, Diagnosis] = {}
    for report in hosts:
        for owner, check in problems_of(report):
            known = diagnoses.setdefault(
                (check.name, check.status, check.cause), Diagnosis(check, {})
            )
            known.hosts.setdefault(report.host, (owner, check))
    ranked = sorted(diagnoses.values(), key=lambda each: severity(each.first), reverse=True)
    return Fleet(worst(report.verdict for report in hosts), hosts, ranked, left_out)
