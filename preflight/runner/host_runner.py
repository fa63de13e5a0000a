"""Runs the checks of the host and of the vendors' installations.

Even these need a worker, since reading a dead network mount never returns.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from preflight.backends.base.installation import DriverStatus
from preflight.core import comparison
from preflight.core.check_spec import CheckSpec
from preflight.core.finding import OTHER_DEVICES, Finding, most_severe, skipped, warned
from preflight.core.options import Options
from preflight.core.severity import is_problem
from preflight.process.worker import WorkerLost
from preflight.runner import failures, plan
from preflight.runner.discovery import Vendor, without_monitoring
from preflight.runner.worker_pool import Worker, WorkerPool

_FIX_GROWN = "If the counter keeps growing, check that hardware and its cables."


def _timed(pool: WorkerPool, step: Callable[[], Finding]) -> Finding:
    started = time.monotonic()
    try:
        finding = step()
    except failures.FAILURES as error:
        finding = failures.describe(error, pool.context)
    return replace(finding, seconds=time.monotonic() - started)


def _check_each(pool: WorkerPool, options: Options, names: list[str]) -> dict[str, Finding]:
    worker: Worker | None = None

    def run(name: str) -> Finding:
        nonlocal worker
        worker = worker if worker and worker.alive else pool.spawn("host")
        return worker.service.check_host(name, options)

    findings = {name: _timed(pool, partial(run, name)) for name in names}
    if worker:
        worker.close(patient=False)  # it would count against the limits on files and processes
    return findings


def check_host(pool: WorkerPool, options: Options) -> dict[str, Finding]:
    names = [check.name for check in plan.planned(options) if check.scope == "host"]
    scripts = [check for check in plan.planned(options) if check.scope == "script"]
    if not scripts:
        return _check_each(pool, options, names)
    from preflight.runner import script_runner

    steps = [
        partial(_check_each, pool, options, names),
        partial(script_runner.run, scripts, options, pool.context),
    ]
    own, of_scripts = pool.context.parallel_map(lambda step: step(), steps)
    return {**own, **of_scripts}


def _growth(check: str, first: Finding, second: Finding, seconds: float) -> str:
    notes = (
        comparison.growth(sample, before, seconds)
        for sample in comparison.samples_of(check, second.metrics)
        if sample.metric.kind == "counter"
        and (before := first.metrics.get(sample.name)) is not None
    )
    return "; ".join(filter(None, notes))


def check_host_again(pool: WorkerPool, options: Options, found: dict[str, Finding]) -> None:
    """Repeat the readings that had something to measure, and add what the run has changed."""
    due = (check for check in plan.planned(options) if check.scope == "host" and check.again)
    names = [c.name for c in due if options.reaches(str(c.again)) and found[c.name].metrics]
    if not pool.context.remaining():
        return
    for name, second in _check_each(pool, options, names).items():
        first, changes = found[name], []
        if grown := _growth(name, first, second, pool.context.elapsed()):
            changes.append(warned("degraded", grown, _FIX_GROWN))
        if is_problem(second) and second.summary != first.summary:
            changes.insert(0, second)
        changes = [replace(each, summary=f"during the run: {each.summary}") for each in changes]
        found[name] = replace(
            most_severe([first, *changes]), metrics=second.metrics or first.metrics
        )


def _status(vendor: Vendor, options: Options, others_work: bool) -> DriverStatus:
    wants = [want for want in options.device.wants if want.applies_to(vendor.backend)]
    is_fine = vendor.targets or (vendor.absent and others_work)
    return DriverStatus(
        tuple(target.identity for target in vendor.targets),
        None if is_fine else vendor.finding.cause,
        vendor.lacks_local_device or not all(want.is_one_device for want in wants),
        tuple(want.slot for want in wants if want.slot),
    )


def _applies_to(check: CheckSpec, by_backend: dict[str, Finding]) -> str | None:
    """Say whose devices the problems of a check concern. None means those of every vendor."""
    if check.about_other_devices:
        return OTHER_DEVICES
    concerned = {each.applies_to or name for name, each in by_backend.items() if is_problem(each)}
    return concerned.pop() if len(concerned) == 1 else None


def check_vendors(
    pool: WorkerPool, vendors: list[Vendor], options: Options, others_work: bool
) -> dict[str, Finding]:
    """Return one finding for each check, for all vendors. These often say why a driver failed."""

    def run(name: str, vendor: Vendor) -> Finding:
        def ask(worker: Worker) -> Finding:
            return worker.service.check_driver(name, _status(vendor, options, others_work), options)

        if not (vendor.worker and vendor.worker.alive):
            vendor.worker = pool.spawn(vendor.backend, vendor.backend)
        try:
            return ask(vendor.worker)
        except WorkerLost as lost:
            if not lost.is_monitoring_crash:
                raise
            again = _timed(pool, partial(without_monitoring, pool, vendor.backend, ask))
            return most_severe([replace(failures.monitoring_warning(lost), ran=again.ran), again])

    def run_for_all(check: CheckSpec) -> Finding:
        asked = [v for v in vendors if v.backend in check.backends and not v.withheld]
        asked = [vendor for vendor in asked if check.scope == "bus" or not vendor.absent]
        if not asked:
            return skipped("it does not apply to any driver that is in use")
        found = {v.backend: _timed(pool, partial(run, check.name, v)) for v in asked}
        return replace(most_severe(list(found.values())), applies_to=_applies_to(check, found))

    return {c.name: run_for_all(c) for c in plan.planned(options) if c.scope in ("bus", "driver")}
