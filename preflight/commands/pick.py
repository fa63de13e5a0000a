"""Chooses healthy devices for a job, so that one bad card does not stop it."""

from __future__ import annotations

from typing import NamedTuple

from preflight.checks import CHECKS
from preflight.core import text
from preflight.core.causes import EXIT_CODES
from preflight.core.options import Options
from preflight.core.report import Report
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.runner import session
from preflight.runner.device_result import DeviceResult
from preflight.runner.worker_pool import WorkerPool


class Pick(NamedTuple):
    """The chosen devices, or the reason why there are none."""

    report: Report
    exit_code: int
    ids: tuple[str, ...] = ()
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


def pick(count: int, options: Options, launcher: Launcher, context: RunContext) -> Pick:
    with WorkerPool(launcher, context) as pool:
        host, devices = results = session.check_all(pool, options)
    report, usable = results.report(options, context), _usable(devices, options)
    # What is wrong with a vendor's other cards does not matter to those that passed.
    own = (host[check.name] for check in CHECKS.values() if check.scope == "host")
    is_host_fit = all(finding.verdict(options.strict) == "healthy" for finding in own)
    if (
        is_host_fit
        and len(devices) >= options.expect
        and len(usable) >= count
        and not context.interrupted
    ):
        # In the job's own order, since some drivers accept only ascending ids.
        targets = sorted((device.target for device in usable[:count]), key=lambda t: t.ordinal)
        names, entries = zip(*filter(None, (target.identity.visible_as for target in targets)))
        return Pick(report, 0, tuple(t.id for t in targets), {names[0]: ",".join(entries)})
    found = f"{text.pluralize(len(usable), 'healthy accelerator')} of one vendor; {count} needed"
    is_busy = any(device.skip_reason for device in devices)
    code = report.exit_code or EXIT_CODES["busy" if is_busy else "environment"]
    return Pick(report, code, reason="the host did not pass" if len(usable) >= count else found)
