"""One run, from options to report."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from preflight import __version__
from preflight.checks import INIT, MONITORING
from preflight.core.causes import Verdict
from preflight.core.finding import Finding, failed
from preflight.core.listing import Listing
from preflight.core.options import Options
from preflight.core.report import (
    Report,
    all_checks,
    error_report,
    host_name,
    time_stamp,
    with_wait_advice,
)
from preflight.core.severity import worst
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.runner import failures, peer_comparison, plan, selection
from preflight.runner.device_result import DeviceResult
from preflight.runner.device_runner import check_device
from preflight.runner.discovery import Target
from preflight.runner.group_runner import check_groups
from preflight.runner.host_runner import check_host, check_host_again
from preflight.runner.worker_pool import WorkerPool

_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


class Results(NamedTuple):
    """Everything that a run found."""

    host: dict[str, Finding]
    devices: list[DeviceResult]
    is_for_job: bool = False  # the run chooses devices, so it may leave out some that it saw

    def verdict(self, strict: bool = False) -> Verdict:
        verdicts = [finding.verdict(strict) for finding in self.host.values()]
        return worst([*verdicts, *(device.verdict_for_run(strict) for device in self.devices)])

    def report(self, options: Options, context: RunContext) -> Report:
        """Make the report. With `--history`, this also records the run."""
        versions = (pair for finding in self.host.values() for pair in finding.versions.items())
        report = Report(
            version=__version__,
            verdict=self.verdict(options.strict),
            host=host_name(),
            started=time_stamp(context.elapsed()),
            seconds=round(context.elapsed(), 3),
            level=options.level,
            seed=options.seed,
            checks=tuple(finding.result(name) for name, finding in self.host.items()),
            devices=tuple(device.report(options.strict) for device in self.devices),
            kernel=os.uname().release,
            replay=options.replay_command(),
            versions={name: version for name, version in versions if version},
        )
        report = with_wait_advice(report, options.wait)
        if options.history:
            from preflight.history import recorder

            report = recorder.record(options.history, report, options, self.is_for_job)
        for owner, check in all_checks(report):
            _log.debug("%s: %s", owner, check)
        return report


def account_for(device: DeviceResult, options: Options) -> None:
    """Give each check of a device a result, and fail the device if none was read from it."""
    on_devices = [check for check in plan.planned(options) if not check.on_host]
    device.findings = plan.complete(
        device.findings, options, device.target.backend, device.halt_reason
    )
    if crashes := device.target.monitoring_crashes:
        device.findings.setdefault(MONITORING, failures.monitoring_warning(crashes[0]))
    if not device.probed and device.verdict_for_run() == "healthy":
        for name, finding in device.findings.items():
            if finding.fails_unless_probed:
                device.findings[name] = finding.as_failure()
    is_green = device.verdict_for_run() == "healthy" and not device.skip_reason
    if on_devices and is_green and not device.has_evidence:
        reason = device.findings[on_devices[0].name].summary
        summary = f"nothing could be read from the device: {reason}"
        device.findings["evidence"] = failed("not-checked", summary)


def _beside_host_checks(
    pool: WorkerPool, options: Options, work: Callable[[WorkerPool, Options], _Result]
) -> tuple[_Result, dict[str, Finding]]:
    """Do the work in this thread, as selection needs, while another checks the host."""
    steps: list[Callable[[WorkerPool, Options], Any]] = [work, check_host]
    result, host = pool.context.parallel_map(lambda step: step(pool, options), steps)
    return result, host


def survey(pool: WorkerPool, options: Options) -> tuple[dict[str, Finding], list[Target]]:
    """Check the host and the drivers, and find the selected devices."""
    (targets, discovered), host = _beside_host_checks(pool, options, selection.select)
    return plan.complete({**host, **discovered}, options), targets


def check_all(
    pool: WorkerPool,
    options: Options,
    is_enough: Callable[[list[DeviceResult]], bool] = lambda _: False,
) -> Results:
    """Run every check. Once the finished devices are enough, no busy one is waited for."""
    finished: list[DeviceResult] = []

    def check(target: Target) -> DeviceResult:
        finished.append(result := check_device(pool, target, options))
        if is_enough(finished.copy()):
            pool.context.has_enough = True
        return result

    def check_devices(pool: WorkerPool, options: Options) -> Results:
        targets, discovered = selection.select(pool, options)
        return Results(discovered, pool.context.parallel_map(check, targets))

    (discovered, devices, _), of_host = _beside_host_checks(pool, options, check_devices)
    pool.context.has_enough = False  # the checks of a group need every lock
    check_groups(pool, devices, options)
    for device in devices:
        account_for(device, options)
    peer_comparison.compare(devices)
    check_host_again(pool, options, of_host)
    return Results(plan.complete({**of_host, **discovered}, options), devices)


def refusal_of(launcher: Launcher) -> Report | None:
    """Return the report of a run that cannot start any worker."""
    if launcher.refusal is None:
        return None
    return error_report(host_name(), "run", "no-interpreter", launcher.refusal, time_stamp())


def run(
    options: Options, launcher: Launcher, context: RunContext, is_for_job: bool = False
) -> Report:
    if (refusal := refusal_of(launcher)) is not None:
        return refusal
    with WorkerPool(launcher, context) as pool:
        results = check_all(pool, options)
    return results._replace(is_for_job=is_for_job).report(options, context)


def list_devices(options: Options, launcher: Launcher, context: RunContext) -> Listing:
    """Find the devices, and check none of them."""
    with WorkerPool(launcher, context) as pool:
        targets, discovered = selection.select(pool, options, judge=False)
    devices = [DeviceResult(t, {INIT.name: t.failure} if t.failure else {}) for t in targets]
    return Listing(Results(discovered, devices).report(options, context), plan.planned(options))
