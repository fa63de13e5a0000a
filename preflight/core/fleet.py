"""The summary of many hosts, and its JSON form."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from preflight import __version__
from preflight.core import metrics
from preflight.core.causes import Verdict
from preflight.core.report import (
    HOST,
    AllReduce,
    CheckResult,
    DeviceReport,
    Rating,
    Report,
    all_checks,
    state_of,
)
from preflight.core.severity import HasVerdict, is_problem, worst

SCHEMA = 1
MAX_HOSTS = 100_000
MAX_REPORT_BYTES = 16 << 20  # of one host, after decompression
NODE_ALLOCATED, NODE_DRAINED = "node-allocated", "node-drained"
_SHOWN = (metrics.TOTAL_BYTES, metrics.HAS_LINKS, "mhz")
_PORTS = "rdma"  # this check reports no count if it finds no port
_NO_DATA: dict[str, Any] = {}
_IDENTITY = ("uuid", "pci", "serial", "board", "firmware", "driver")
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})([^0-9]*)", re.DOTALL)


class Diagnosis(NamedTuple):
    """The hosts that have the same cause in the same check."""

    first: CheckResult
    hosts: dict[str, tuple[str, CheckResult]]  # each host's first such result, and its owner


@dataclass(frozen=True)
class Fleet(HasVerdict):
    """Hosts and diagnoses, the most severe first. The reports keep few checks that passed."""

    verdict: Verdict
    hosts: list[Report]
    diagnoses: list[Diagnosis]
    left_out: Sequence[str] = ()  # files in the folders that were not read as reports

    def by_state(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for report in self.hosts:
            groups.setdefault(state_of(report), []).append(report.host)
        return groups

    @cached_property
    def _reports(self) -> dict[str, Report]:
        return {report.host: report for report in self.hosts}

    def findings(self, diagnosis: Diagnosis, host: str) -> list[tuple[str, CheckResult]]:
        """Return all results of a host that belong to a diagnosis, each with its owner."""
        first = diagnosis.first
        return [
            (owner, check)
            for owner, check in problems_of(self._reports[host])
            if (check.name, check.status, check.cause) == (first.name, first.status, first.cause)
        ]

    def devices(self, diagnosis: Diagnosis, host: str) -> list[str]:
        """Return the ids of a host's devices that have a diagnosis."""
        owners = (owner for owner, _ in self.findings(diagnosis, host) if owner != HOST)
        return list(dict.fromkeys(owners))

    def _diagnosis_to_dict(self, diagnosis: Diagnosis) -> dict[str, object]:
        first, hosts = diagnosis
        return {
            "check": first.name,
            "status": first.status,
            "cause": first.cause,
            "hosts": list(hosts),
            "devices": {host: self.devices(diagnosis, host) for host in hosts},
        }

    def all_reduces(self) -> list[AllReduce]:
        """Return each all-reduce across hosts once, by round."""
        found = {each for report in self.hosts for each in report.all_reduces}
        return sorted(found, key=lambda each: (each.round, [*map(name_order, each.pair)]))

    def to_dict(self) -> dict[str, Any]:
        head = {"schema": SCHEMA, "version": __version__, "verdict": self.verdict}
        checked = any(report.checked for report in self.hosts)
        body = {
            "checked": checked,
            "diagnoses": list(map(self._diagnosis_to_dict, self.diagnoses)),
            "hosts": list(map(host_to_dict, self.hosts)),
            "all_reduces": [{**asdict(a), "pair": [*a.pair]} for a in self.all_reduces()],
        }
        return {**head, "exit_code": self.exit_code, **body, "left_out": [*self.left_out]}


def problems_of(report: Report) -> list[tuple[str, CheckResult]]:
    """Return the warnings, failures and errors, each with the id of its device or `HOST`."""
    return [(owner, check) for owner, check in all_checks(report) if is_problem(check)]


def waived_of(report: Report) -> list[tuple[str, CheckResult]]:
    return [(owner, check) for owner, check in all_checks(report) if check.is_waived]


def why_not_checked(report: Report) -> str | None:
    """Return Slurm's reason for a node that was not checked because of `--on-busy skip`."""
    skips = (c for c in report.checks if (c.status, c.cause) == ("skip", NODE_ALLOCATED))
    return next((check.summary for check in skips), None)


@lru_cache(maxsize=1024)
def _compared_names(check: str, names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the metrics that are compared or shown, with their settings, or none at all."""
    rows = {name: row for name in names if (row := metrics.declaration(check, name))}
    kept = {name for name, row in rows.items() if row.min_share or name in _SHOWN}
    kept.update(setting for name in list(kept) for setting in rows[name].comparable_by)
    return tuple(name for name in rows if kept and (name in kept or rows[name].kind == "setting"))


@lru_cache(maxsize=1 << 14)
def _shared(rating: Rating) -> Rating:
    """Return one object for equal ratings, of which a fleet has many."""
    return rating


def _kept(checks: tuple[CheckResult, ...]) -> Iterator[CheckResult]:
    for check in checks:
        if is_problem(check) or check.is_waived or check.fingerprint:
            yield check
        elif (names := _compared_names(check.name, (*check.metrics,))) or check.name == _PORTS:
            ratings = check.ratings
            yield replace(
                check,
                summary="",
                data=_NO_DATA,
                metrics={name: check.metrics[name] for name in names},
                ratings={name: _shared(ratings[name]) for name in names if name in ratings},
            )


def trimmed(report: Report) -> Report:
    """Keep only the problems and what is compared, since there may be ten thousand hosts."""
    devices = tuple(replace(device, checks=(*_kept(device.checks),)) for device in report.devices)
    return replace(report, checks=(*_kept(report.checks),), devices=devices)


def versions_of(report: Report) -> str:
    return ", ".join(f"{name} {version}" for name, version in report.versions.items())


def name_order(name: str) -> tuple[str, str, int, int]:
    """Split a host's name into (prefix, suffix, digits, number), which also sorts naturally."""
    match = _NUMBERED.fullmatch(name)
    return (match[1], match[3], len(match[2]), int(match[2])) if match else (name, "", 0, 0)


def metrics_of(checks: Sequence[CheckResult]) -> dict[str, dict[str, float]]:
    return {check.name: check.metrics for check in checks if check.metrics}


def _device_to_dict(device: DeviceReport) -> dict[str, object]:
    return {
        **{key: getattr(device, key) for key in ("id", "name", "verdict", "checked", *_IDENTITY)},
        "metrics": metrics_of(device.checks),
        "ratings": {
            check.name: {name: vars(rating) for name, rating in check.ratings.items()}
            for check in device.checks
            if check.ratings
        },
    }


def _finding_to_dict(owner: str, check: CheckResult) -> dict[str, object]:
    return {
        "device": owner,
        "check": check.name,
        "status": check.status,
        "cause": check.cause or "",
        "summary": check.summary,
        "fix": check.fix or "",
        "override": check.override and asdict(check.override),
    }


def host_to_dict(report: Report) -> dict[str, object]:
    unchecked = [device.verdict for device in report.devices] or ["busy"]
    return {
        "host": report.host,
        # Like a device, a host that was not checked is not healthy, yet does not fail the run.
        "verdict": report.verdict if report.checked else worst(unchecked),
        "checked": report.checked,
        "skipped": why_not_checked(report),
        "started": report.started or None,
        "metrics": metrics_of(report.checks),
        "devices": list(map(_device_to_dict, report.devices)),
        "findings": [_finding_to_dict(*each) for each in problems_of(report)],
        "waived": [_finding_to_dict(*each) for each in waived_of(report)],
        "limits": report.limits,
    }
