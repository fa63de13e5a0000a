"""Runs the checks that need several devices at once. Each check judges its own results."""

from __future__ import annotations

from collections.abc import Callable

from preflight import checks
from preflight.checks.support.group import Group, ManyWork, Work
from preflight.core.check_spec import CheckSpec
from preflight.core.finding import Finding, passed, skipped
from preflight.core.metrics import DEVICES
from preflight.core.options import Options
from preflight.runner import plan
from preflight.runner.device_result import DeviceResult
from preflight.runner.device_session import DeviceSession, Step
from preflight.runner.discovery import Target
from preflight.runner.worker_pool import Worker, WorkerPool


class DeviceGroup:
    """A `Group` in one worker, since each context takes a large part of a second to make."""

    def __init__(self, pool: WorkerPool, targets: list[Target], options: Options) -> None:
        self.backend = targets[0].backend
        self.ids = [target.id for target in targets]
        self.session = DeviceSession(pool, options, *targets)
        self.context = pool.context
        self.identities = [target.identity for target in targets]
        self.ordinals = {target.id: target.ordinal for target in targets}
        self._options = options

    def _call(self, step: Step) -> Finding:
        finding = self.session.call(step)
        if finding.halts:
            self.session.stop_worker()  # its contexts may be broken
        return finding

    def run(self, work: Work, *ids: str) -> Finding:
        ordinals = [self.ordinals[name] for name in ids]
        return self._call(lambda worker: worker.service.run_on(work, ordinals, self._options))

    def run_many(self, work: ManyWork, *ids: str) -> list[Finding] | Finding:
        ordinals, found = [self.ordinals[name] for name in ids], list[Finding]()

        def step(worker: Worker) -> Finding:
            found[:] = worker.service.run_on(work, ordinals, self._options)
            return passed("")

        outcome = self._call(step)
        return found if outcome.status == "pass" else outcome


def _start_opening(worker: Worker) -> Finding:
    worker.service.start_opening()
    return passed("")


def _run(
    pool: WorkerPool, check: CheckSpec, targets: list[Target], has_peers: bool, options: Options
) -> dict[str, Finding]:
    if len(targets) < 2:
        alone = skipped("there is no other healthy device to test with", expected=not has_peers)
        return {target.id: alone for target in targets}
    run: Callable[[Group, Options], dict[str, Finding]] = checks.load(check.name)
    group = DeviceGroup(pool, targets, options)
    refusal = group.session.lock() if check.needs_context else None
    if check.needs_context and not check.framework and not refusal:
        # If this worker is lost, the next one makes the contexts one by one, to find the device.
        group.session.call(_start_opening)
    found = dict.fromkeys(group.ids, refusal) if refusal else run(group, options)
    group.session.close()
    return {name: each.with_metrics(**{DEVICES: len(targets)}) for name, each in found.items()}


def check_groups(pool: WorkerPool, results: list[DeviceResult], options: Options) -> None:
    """Add each group check's findings to the results. Only healthy devices take part."""
    for backend in dict.fromkeys(result.target.backend for result in results):
        members = [r for r in results if r.target.backend == backend and not r.halt_reason]
        has_peers = sum(result.target.backend == backend for result in results) > 1
        for check in plan.planned(options, backend):
            if check.scope != "group":
                continue
            healthy = [r.target for r in members if not r.has_failed]
            found = _run(pool, check, healthy, has_peers, options)
            for result in members:
                if result.target not in healthy:
                    result.findings[check.name] = skipped("the device has failed already")
                elif result.target.id in found:
                    result.findings[check.name] = found[result.target.id]
