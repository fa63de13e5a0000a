"""Runs the checks of the host and of the vendors' installations.

Even these need a worker, since reading a dead network mount never returns.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from preflight.backends.base.installation import DriverStatus
from preflight.core.check_spec import CheckSpec
from preflight.core.finding import Finding, most_severe, skipped
from preflight.core.options import Options
from preflight.runner import failures, plan
from preflight.runner.discovery import Vendor
from preflight.runner.worker_pool import Worker, WorkerPool


def _timed(pool: WorkerPool, step: Callable[[], Finding]) -> Finding:
    started = time.monotonic()
    try:
        finding = step()
    except failures.FAILURES as error:
        finding = failures.describe(error, pool.context)
    return replace(finding, seconds=time.monotonic() - started)


def check_host(pool: WorkerPool, options: Options) -> dict[str, Finding]:
    worker: Worker | None = None

    def run(name: str) -> Finding:
        nonlocal worker
        worker = worker if worker and worker.alive else pool.spawn("host")
        return worker.service.check_host(name, options)

    names = (check.name for check in plan.planned(options) if check.scope == "host")
    findings = {name: _timed(pool, partial(run, name)) for name in names}
    if worker:
        worker.close(patient=False)  # it would count against the limits on files and processes
    return findings


def _status(vendor: Vendor, options: Options, others_work: bool) -> DriverStatus:
    wants = [want for want in options.device.wants if want.applies_to(vendor.backend)]
    is_fine = vendor.targets or (vendor.absent and others_work)
    return DriverStatus(
        tuple(target.identity for target in vendor.targets),
        None if is_fine else vendor.finding.cause,
        not all(want.is_one_device for want in wants),
        tuple(want.slot for want in wants if want.slot),
    )


def check_vendors(
    pool: WorkerPool, vendors: list[Vendor], options: Options, others_work: bool
) -> dict[str, Finding]:
    """Return one finding for each check, for all vendors. These often say why a driver failed."""

    def run(name: str, vendor: Vendor) -> Finding:
        if not (vendor.worker and vendor.worker.alive):
            vendor.worker = pool.spawn(vendor.backend, vendor.backend)
        return vendor.worker.service.check_driver(
            name, _status(vendor, options, others_work), options
        )

    def run_for_all(check: CheckSpec) -> Finding:
        asked = [v for v in vendors if v.backend in check.backends and not v.withheld]
        asked = [vendor for vendor in asked if check.scope == "bus" or not vendor.absent]
        found = [_timed(pool, partial(run, check.name, vendor)) for vendor in asked]
        return most_severe(found or [skipped("it applies to no driver that is in use")])

    return {c.name: run_for_all(c) for c in plan.planned(options) if c.scope in ("bus", "driver")}
