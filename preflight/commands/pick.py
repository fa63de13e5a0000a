"""Chooses healthy devices for a job, so that one bad card does not stop it."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from preflight.checks import CHECKS
from preflight.core import text
from preflight.core.errors import UsageError
from preflight.core.finding import Finding, failed
from preflight.core.options import Options
from preflight.core.report import Report
from preflight.core.severity import worst
from preflight.core.vendors import ACCELERATORS
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.runner import plan, session
from preflight.runner.device_result import DeviceResult
from preflight.runner.worker_pool import WorkerPool


class Pick(NamedTuple):
    """The chosen devices, or the reason why there are none."""

    report: Report
    variables: dict[str, str] = {}  # the visibility variable that selects them  # noqa: RUF012
    reason: str = ""


def _usable(devices: list[DeviceResult], options: Options) -> list[DeviceResult]:
    """Return the healthy devices of the vendor that has most, those with no warning first."""
    vendors: dict[str, list[DeviceResult]] = {}
    for device in devices:
        if device.verdict(options.strict) == "healthy" and device.target.identity.visible_as:
            vendors.setdefault(device.target.backend, []).append(device)
    most = max(vendors.values(), key=len, default=[])
    return sorted(most, key=lambda each: sum(f.status == "warn" for f in each.findings.values()))


def refuse_unfit(options: Options) -> None:
    """Refuse options under which no device could be chosen."""
    if not set(options.device.backends()) <= set(ACCELERATORS):
        raise UsageError(f"pick can choose only among {text.listed(ACCELERATORS)}", "--device")
    planned = (c for backend in options.device.backends() for c in plan.planned(options, backend))
    if all(check.on_host for check in planned):
        raise UsageError("pick needs a check that looks at the devices; name one", "--only")


def _shortage(devices: list[DeviceResult], found: int, count: int) -> Finding:
    summary = f"{text.pluralize(found, 'healthy accelerator')} of one vendor; {count} needed"
    if any(device.is_busy for device in devices):
        return failed("device-occupied", summary)
    return failed("no-device", summary, "Ask for fewer devices, or give the job more.")


def pick(count: int, options: Options, launcher: Launcher, context: RunContext) -> Pick:
    """Check and choose. The report's verdict is healthy exactly when the choice succeeds."""
    with WorkerPool(launcher, context) as pool:
        results = session.check_all(
            pool, options, lambda finished: len(_usable(finished, options)) >= count
        )
    host, devices = results
    report, usable = results.report(options, context), _usable(devices, options)
    # What is wrong with a vendor's other cards does not matter to those that passed.
    own = (host[check.name] for check in CHECKS.values() if check.scope == "host")
    is_host_fit = all(finding.verdict(options.strict) == "healthy" for finding in own)
    if len(usable) < count:
        shortage = _shortage(devices, len(usable), count)
        if report.ok:  # nothing else says why it failed
            checks = (*report.checks, shortage.result("pick"))
            report = replace(report, verdict=shortage.verdict(), checks=checks)
        return Pick(report, reason=shortage.summary)
    if context.interrupted:
        return Pick(replace(report, verdict=worst([report.verdict, "error"])), reason="interrupted")
    if not is_host_fit or len(devices) < options.expect:
        verdict = "environment" if report.ok else report.verdict
        return Pick(replace(report, verdict=verdict), reason="the host did not pass")
    # In the job's own order, since some drivers accept only ascending ids.
    targets = sorted((device.target for device in usable[:count]), key=lambda t: t.ordinal)
    names, entries = zip(*filter(None, (target.identity.visible_as for target in targets)))
    report = replace(report, verdict="healthy", picked=tuple(target.id for target in targets))
    return Pick(report, {names[0]: ",".join(entries)})
