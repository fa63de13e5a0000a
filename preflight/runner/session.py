"""The one pipeline, from options to report. A command supplies only its way of choosing devices.

choose and check devices -> compare with peers, the baseline and the history -> overrides -> verdict
"""

from __future__ import annotations

import functools
import logging
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from preflight import __version__
from preflight.checks import CONFIG, INIT, RUN
from preflight.config import overrides
from preflight.core import launchers, verdict
from preflight.core.finding import Finding, failed
from preflight.core.options import Options
from preflight.core.report import (
    Report,
    all_checks,
    error_report,
    host_name,
    time_stamp,
    with_wait_advice,
)
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.runner import peer_comparison, plan, selection
from preflight.runner.device_result import DeviceResult
from preflight.runner.device_runner import check_device
from preflight.runner.discovery import Target
from preflight.runner.group_runner import check_groups
from preflight.runner.host_runner import check_host, check_host_again
from preflight.runner.worker_pool import WorkerPool

if TYPE_CHECKING:
    from preflight.core.listing import Listing
    from preflight.history.recorder import Recorder

_log = logging.getLogger(__name__)

# Checks devices of a run, and returns those that a job is to get. If it returns none, the verdict
# is about all of them.
Chooser = Callable[["Run"], Sequence[Target]]


def check_every_device(run: Run) -> Sequence[Target]:
    """The gate's way: check all selected devices, and choose none."""
    run.context.parallel_map(run.check, run.targets)
    run.check_together(run.targets)
    return ()


class Run:
    """What a run has found so far."""

    def __init__(self, pool: WorkerPool, options: Options) -> None:
        self.pool, self.context, self.options = pool, pool.context, options
        self.targets: list[Target] = []  # the selected devices
        self.findings: dict[str, Finding] = {}  # about the drivers and the selection
        self.results: dict[str, DeviceResult] = {}  # of the devices that were checked, by id
        self._grouped: set[str] = set()  # the ids of those that had the checks of a group too
        self._host: dict[str, Finding] | None = None
        self._host_lock = threading.Lock()

    @functools.cached_property
    def _history(self) -> Recorder:
        from preflight.history.recorder import Recorder

        return Recorder(self.options, self.context)

    def suspects(self) -> set[str]:
        """Return the keys of the devices that were degraded, or on which a command often failed."""
        return self._history.suspects() if self.options.history else set()

    def host_findings(self) -> dict[str, Finding]:
        """Return the findings about the host. The first thread that asks runs the checks."""
        with self._host_lock:
            if self._host is None:
                self._host = check_host(self.pool, self.options)
            return self._host

    def check(self, target: Target, wait: bool = True) -> None:
        """Check one device. With `wait`, a busy device is waited for as `--wait` says."""
        options = self.options if wait else replace(self.options, wait=0)
        self.results[target.id] = check_device(self.pool, target, options)
        self._grouped.discard(target.id)

    def check_together(self, targets: Sequence[Target]) -> None:
        """Run the checks that need several devices, on devices that were checked alone before."""
        check_groups(self.pool, [self.results[target.id] for target in targets], self.options)
        self._grouped.update(target.id for target in targets)

    def _devices(self) -> list[DeviceResult]:
        """Return complete copies of the results, after their comparison with each other."""
        has_groups = any(check.scope == "group" for check in plan.planned(self.options))
        devices = []
        for target in self.targets:
            result = self.results.get(target.id)
            if result is None and target.failure:
                result = DeviceResult(target, {INIT.name: target.failure})
            if result is None:
                continue
            if target.id not in self._grouped and (has_groups or target.failure):
                reason = result.halt_reason or "not run, since the job does not get this device"
                result = replace(result, halt_reason=reason)
            devices.append(result.completed(self.options))
        peer_comparison.compare(devices)
        for backend in {target.backend for target in self.targets}:
            if self._job_size(backend) > 1:
                peer_comparison.fail_lost_links([d for d in devices if d.target.backend == backend])
        return devices

    def _job_size(self, backend: str) -> int:
        """Return how many devices of this back end the job uses on this host."""
        if self.options.device.has_local:
            return launchers.job_shape(os.environ).processes_here
        return self.options.job_size or sum(target.backend == backend for target in self.targets)

    def _sees_whole_host(self) -> bool:
        """Tell whether the run was meant to check all devices, and not those of one job."""
        is_chosen = any(want.is_one_device for want in self.options.device.wants)
        return not (is_chosen or self.options.is_for_job)

    def _all_findings(self, is_final: bool) -> Report:
        """Make the report, without its verdicts. Only a final one is stored in the history."""
        host = plan.complete({**self.host_findings(), **self.findings}, self.options)
        devices = self._devices()
        report = _report(host, devices, self.options, self.context)
        if self.options.baseline:
            from preflight.runner import baseline_comparison

            is_whole = self._sees_whole_host()
            report = baseline_comparison.compare(report, self.options.baseline, is_whole)
        report = overrides.apply(report)  # first, so that no waived failure is remembered
        if not self.options.history:
            return report
        identities = {target.id: target.identity for target in self.targets}
        compare = self._history.record if is_final else self._history.preview
        return overrides.apply(compare(report, identities))

    def preview(self, strict: bool) -> Report:
        """Return the report as it would be if the run ended now."""
        return verdict.judge(self._all_findings(is_final=False), strict)

    def execute(self, choose: Chooser = check_every_device) -> Report:
        chosen: list[Target] = []

        def check_devices() -> None:
            self.targets, self.findings = selection.select(self.pool, self.options)
            chosen.extend(choose(self))

        # The calling thread takes the first step, which selection needs.
        self.context.parallel_map(lambda step: step(), [check_devices, self.host_findings])
        check_host_again(self.pool, self.options, self.host_findings())
        ids = [target.id for target in self.targets if target in chosen]
        report = verdict.judge(self._all_findings(is_final=True), self.options.strict, ids)
        for owner, check in all_checks(report):
            _log.debug("%s: %s", owner, check)
        return report


def _report(
    host: dict[str, Finding], devices: list[DeviceResult], options: Options, context: RunContext
) -> Report:
    if file := options.policy.unread_file:
        fix = "Check the file system that holds the file, or pass --no-config."
        host = {**host, CONFIG.name: failed("timeout", f"{file} did not respond", fix)}
    versions = (pair for finding in host.values() for pair in finding.versions.items())
    report = Report(
        version=__version__,
        verdict="healthy",
        host=options.host_name or host_name(),
        started=time_stamp(context.elapsed()),
        seconds=round(context.elapsed(), 3),
        level=options.level,
        seed=options.seed,
        checks=tuple(finding.result(name) for name, finding in host.items()),
        devices=tuple(device.report() for device in devices),
        kernel=os.uname().release,
        replay=options.replay_command(),
        versions={name: version for name, version in versions if version},
        limits=options.policy.limits,
        overrides=tuple(options.policy.overrides),
    )
    return with_wait_advice(report, options.wait)


def refusal_of(launcher: Launcher, options: Options) -> Report | None:
    """Return the report of a run that cannot start any worker."""
    if launcher.refusal is None:
        return None
    name = options.host_name or host_name()
    return error_report(name, RUN.name, "no-interpreter", launcher.refusal, time_stamp())


def run(options: Options, launcher: Launcher, context: RunContext) -> Report:
    """Run the gate."""
    if (refusal := refusal_of(launcher, options)) is not None:
        return refusal
    with WorkerPool(launcher, context, options.policy.limits) as pool:
        return Run(pool, options).execute()


def list_devices(options: Options, launcher: Launcher, context: RunContext) -> Listing:
    """Find the devices, and check none of them."""
    from preflight.core.listing import Listing
    from preflight.host import reservation

    with WorkerPool(launcher, context, options.policy.limits) as pool:
        targets, discovered = selection.select(pool, options, judge=False)
    devices = [DeviceResult(t, {INIT.name: t.failure} if t.failure else {}) for t in targets]
    report = overrides.apply(_report(discovered, devices, options, context))
    report = verdict.judge(report, options.strict)
    locks = {target.id: target.identity.lock_names for target in targets}
    return Listing(report, plan.planned(options), *reservation.jobs(options.lock_dir, locks))
