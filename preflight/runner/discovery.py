"""Asks each vendor's driver which devices the job can see."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass, field, replace

from preflight.backends import OTHER_GPUS
from preflight.backends.base.types import Driver, Identity, PresenceHints
from preflight.core import text
from preflight.core.finding import Finding, failed, passed, skipped, warned
from preflight.process.worker import Worker
from preflight.runner import failures
from preflight.runner.worker_pool import WorkerPool

WITHHELD = "Slurm gave this job no GPU, so those on the host belong to other jobs"
_WAIT_POLL = 1.0


@dataclass
class Target:
    """A device to examine."""

    backend: str
    ordinal: int
    identity: Identity
    failure: Finding | None = None  # why it could not even be identified
    worker: Worker | None = None  # one whose driver has already started

    @property
    def id(self) -> str:
        return f"{self.backend}:{self.ordinal}"


@dataclass
class Vendor:
    backend: str
    finding: Finding = field(default_factory=lambda: passed(""))
    hints: PresenceHints | None = None  # None if even looking for them failed
    missing_environment: dict[str, str] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)
    worker: Worker | None = None
    withheld: bool = False  # the scheduler gave the job none of its devices
    absent: bool = False  # it has nothing here, and that is no fault


def discover(pool: WorkerPool, backends: list[str], wait: float = 0) -> list[Vendor]:
    """A fabric takes minutes to train after a boot, so `wait` applies to it too."""
    end = time.monotonic() + wait
    vendors = _discover(pool, backends)
    while any(vendor.finding.cause == "fabric-not-ready" for vendor in vendors):
        if time.monotonic() > end or pool.context.remaining() < 3 * _WAIT_POLL:
            break
        for worker in filter(None, (vendor.worker for vendor in vendors)):
            worker.close()
        pool.context.pause("fabric", "not ready", _WAIT_POLL)
        vendors = _discover(pool, backends)
    return vendors


def discover_other_gpus(pool: WorkerPool) -> Vendor | None:
    """Start the back end for other vendors' GPUs, but only if the host shows a sign of one."""
    vendor = Vendor(OTHER_GPUS)
    with contextlib.suppress(*failures.FAILURES):
        vendor.worker = pool.spawn(vendor.backend, vendor.backend)
        vendor.hints = vendor.worker.call("hints")
    return _search(pool, vendor) if vendor.hints and vendor.hints.nodes else None


def _discover(pool: WorkerPool, backends: list[str]) -> list[Vendor]:
    vendors = pool.context.parallel_map(lambda backend: _search(pool, Vendor(backend)), backends)
    unequipped = [vendor for vendor in vendors if vendor.missing_environment]
    for vendor in unequipped:
        pool.set_backend_env(vendor.backend, vendor.missing_environment)
    pool.context.parallel_map(lambda vendor: _search(pool, vendor), unequipped)
    return vendors


def _search(pool: WorkerPool, vendor: Vendor) -> Vendor:
    """Stops early if the vendor's environment is missing, to be called again with it."""
    started = time.monotonic()
    try:
        worker = vendor.worker = pool.spawn(vendor.backend, vendor.backend)
        if vendor.hints is None:
            vendor.hints = worker.call("hints")
            if vendor.hints and vendor.hints.withheld:
                vendor.withheld, vendor.finding = True, skipped(WITHHELD)
                return vendor
            vendor.missing_environment = worker.call("missing_environment")
            if vendor.missing_environment:
                worker.close()
                return vendor
        driver: Driver = worker.call("start")
        vendor.finding = _started(vendor, driver)
        vendor.targets = _identify_all(pool, vendor.backend, worker, driver.devices)
    except failures.FAILURES as error:
        vendor.finding = failures.describe(error, pool.context)
    vendor.finding = replace(_with_variables(vendor), seconds=time.monotonic() - started)
    return vendor


def _started(vendor: Vendor, driver: Driver) -> Finding:
    if not driver.devices:
        return failed("no-device", driver.summary, data=driver.data)
    if not vendor.missing_environment:
        return passed(driver.summary, **driver.data)
    names = text.listed(vendor.missing_environment)
    summary = f"{driver.summary}, but only after preflight set {names} for itself"
    fix = "Source the toolkit's set_env.sh in the job, which will not find it otherwise."
    return warned("library-missing", summary, fix, data=driver.data)


def _with_variables(vendor: Vendor) -> Finding:
    """A visibility variable is the commonest reason for finding nothing."""
    finding = vendor.finding
    if finding.cause != "no-device" or not vendor.hints or not vendor.hints.variables:
        return finding
    shown = ", ".join(f"{name}={value!r}" for name, value in vendor.hints.variables.items())
    return replace(finding, summary=f"{finding.summary}; with {shown}")


def _identify_all(pool: WorkerPool, backend: str, worker: Worker, count: int) -> list[Target]:
    def identify(ordinal: int, using: Worker | None = None) -> Target:
        target = Target(backend, ordinal, Identity("unknown"))
        try:
            if using is None:
                using = target.worker = pool.spawn(target.id, backend)
            target.identity = using.call("identify", ordinal)
        except failures.FAILURES as error:
            target.failure = failures.describe(error, pool.context)
        return target

    targets: list[Target] = []
    while worker.alive and len(targets) < count:
        targets.append(identify(len(targets), worker))
    # A device took the worker with it. Should the rest do so too, let it be all at once.
    return targets + pool.context.parallel_map(identify, range(len(targets), count))
