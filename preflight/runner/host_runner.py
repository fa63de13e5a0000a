"""Runs the checks of the host. They need a worker too: a dead mount hangs whoever reads it."""

from __future__ import annotations

import time
from dataclasses import replace

from preflight.backends import BACKENDS
from preflight.backends.base.installation import DriverStatus
from preflight.checks import CHECKS, Check
from preflight.core.finding import Finding, most_severe, skipped
from preflight.core.options import Options
from preflight.process.worker import Worker
from preflight.runner import failures
from preflight.runner.device_runner import require
from preflight.runner.discovery import Vendor
from preflight.runner.worker_pool import WorkerPool


def _ask(
    pool: WorkerPool, worker: Worker | None, backend: str | None, method: str, *request: object
) -> tuple[Worker | None, Finding]:
    """Returns the worker too, since one that was lost is replaced."""
    started = time.monotonic()
    try:
        worker = worker if worker and worker.alive else pool.spawn(backend or "host", backend)
        finding: Finding = worker.call(method, *request)
    except failures.FAILURES as error:
        finding = failures.describe(error, pool.context)
    return worker, replace(finding, seconds=time.monotonic() - started)


def _conclude(check: Check, findings: list[Finding], options: Options) -> Finding:
    if not findings:
        findings = [skipped(options.why_not(check) or "no accelerator's driver is in use")]
    return require(most_severe(findings)) if check.name in options.only else most_severe(findings)


def check_host(pool: WorkerPool, options: Options) -> dict[str, Finding]:
    findings: dict[str, Finding] = {}
    worker: Worker | None = None
    for check in (check for check in CHECKS.values() if check.scope == "host"):
        found = []
        if not options.why_not(check):
            worker, finding = _ask(pool, worker, None, "check_host", check.name, options)
            found.append(finding)
        findings[check.name] = _conclude(check, found, options)
    return findings


def _standing(vendor: Vendor, options: Options, others_work: bool) -> DriverStatus:
    wants = [want for want in options.selector.wants if want.applies_to(vendor.backend)]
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
    """Each check has one finding, for all the vendors. These often say why a driver failed."""
    findings: dict[str, Finding] = {}
    asked = [v for v in vendors if BACKENDS[v.backend].accelerator and not v.withheld]
    for check in (check for check in CHECKS.values() if check.scope in ("bus", "driver")):
        found = []
        for vendor in asked if not options.why_not(check) else ():
            if check.scope == "bus" or not vendor.absent:
                request = (
                    "check_setup",
                    check.name,
                    _standing(vendor, options, others_work),
                    options,
                )
                vendor.worker, finding = _ask(pool, vendor.worker, vendor.backend, *request)
                found.append(finding)
        findings[check.name] = _conclude(check, found, options)
    return findings
