"""The one function that computes verdicts. Everything else only adds findings to a report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from preflight.core.report import CheckResult, DeviceReport, Report
from preflight.core.severity import verdict_of, worst


def _counted(device: DeviceReport) -> list[CheckResult]:
    """Return the findings that count. If the user asked to skip a busy device, its use does not."""
    if device.skipped_as != "busy":
        return list(device.checks)
    return [check for check in device.checks if check.cause != "device-occupied"]


def judge_device(device: DeviceReport, strict: bool = False) -> DeviceReport:
    counted = _counted(device)
    found = [verdict_of(check, strict) for check in counted]
    has_failed = any(verdict_of(check) != "healthy" for check in counted)
    return replace(
        device,
        verdict=worst([device.verdict, device.skipped_as or "healthy", *found]),
        checked=has_failed or not device.skipped_as,
    )


def judge(report: Report, strict: bool = False, chosen: Sequence[str] = ()) -> Report:
    """Return the report with the verdicts that follow from its findings.

    `chosen` has the ids of the devices that a job would get. If the job can use them, they become
    `picked`, and findings about other devices do not count. Otherwise every finding counts.

    No verdict ever improves here. So a host that failed under its own `--strict` also fails in a
    fleet, and so does a host whose newer release found a cause that this release does not know.
    """
    devices = tuple(judge_device(device, strict) for device in report.devices)
    report = replace(report, devices=devices, picked=())
    if chosen and report.ok and _can_use(report, strict, chosen):
        return replace(report, picked=tuple(chosen))
    counted = [*report.checks, *(check for device in devices for check in _counted(device))]
    found = [verdict_of(check, strict) for check in counted]
    return replace(report, verdict=worst([report.verdict, *found]))


def _can_use(report: Report, strict: bool, chosen: Sequence[str]) -> bool:
    healthy = {device.id for device in report.devices if device.verdict == "healthy"}
    return healthy.issuperset(chosen) and allows(report, strict, chosen)


def allows(report: Report, strict: bool, chosen: Sequence[str]) -> bool:
    """Tell whether the findings about the host allow a job on these devices."""
    concerned = {None, *(name.partition(":")[0] for name in chosen)}
    checks = (check for check in report.checks if check.applies_to in concerned)
    return all(verdict_of(check, strict) == "healthy" for check in checks)
