"""Asks each vendor's driver which devices the job can see."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from preflight.backends.base.types import UNIDENTIFIED, Driver, Identity, PresenceHints
from preflight.core import text
from preflight.core.finding import Finding, failed, passed, skipped, warned
from preflight.core.options import Options
from preflight.core.selector import Selector
from preflight.core.vendors import BACKENDS, OTHER_GPUS
from preflight.process.worker import WorkerLost
from preflight.runner import failures
from preflight.runner.worker_pool import Worker, WorkerPool

WITHHELD = "Slurm gave this job no GPU, so those on the host belong to other jobs"
_WAIT_POLL = 1.0
_Result = TypeVar("_Result")


@dataclass
class Target:
    """A device to check."""

    backend: str
    ordinal: int
    identity: Identity
    failure: Finding | None = None  # why it could not even be identified
    worker: Worker | None = None  # one whose driver has already started
    monitoring_crashes: list[WorkerLost] = field(default_factory=list)

    @property
    def id(self) -> str:
        return f"{self.backend}:{self.ordinal}"


def variables_of(targets: Sequence[Target]) -> dict[str, str]:
    """Return the visibility variables that select these devices."""
    entries: dict[str, list[str]] = {}
    for name, entry in filter(None, (target.identity.visible_as for target in targets)):
        entries.setdefault(name, []).append(entry)
    variables = {name: ",".join(each) for name, each in entries.items()}
    # Ray and vLLM refuse to start if two variables that were in agreement now differ.
    for backend in {target.backend for target in targets}:
        for name, other in BACKENDS[backend].overrides_variable.items():
            value = os.environ.get(other)
            if name in variables and value is not None and os.environ.get(name, value) == value:
                variables.setdefault(other, variables[name])
    return variables


@dataclass
class Vendor:
    """What discovery found of one back end."""

    backend: str
    is_named: bool = False  # by `--device`
    finding: Finding = field(default_factory=lambda: passed(""))
    hints: PresenceHints | None = None  # None if even looking for them failed
    missing_environment: dict[str, str] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)
    worker: Worker | None = None
    withheld: bool = False  # the scheduler gave the job none of its devices
    absent: bool = False  # the host has none of its devices, and that is not a fault
    lacks_local_device: bool = False  # the local rank is beyond its devices, for no known reason


def without_monitoring(
    pool: WorkerPool, backend: str, step: Callable[[Worker], _Result]
) -> _Result:
    """Repeat a step in a fresh worker, after the monitoring library has crashed in it."""
    with contextlib.closing(pool.spawn(backend, backend)) as worker:
        worker.uses_monitoring = False
        return step(worker)


def discover(pool: WorkerPool, backends: list[str], options: Options) -> list[Vendor]:
    """Start each driver. Within `--wait`, try again after a failure that may end by itself."""
    end = time.monotonic() + options.wait
    vendors = _discover(pool, backends, options.device)
    while any(vendor.finding.is_temporary for vendor in vendors):
        if time.monotonic() > end or pool.context.remaining() < 3 * _WAIT_POLL:
            break
        for worker in filter(None, (vendor.worker for vendor in vendors)):
            worker.close()
        pool.context.pause("driver", "not ready", _WAIT_POLL)
        vendors = _discover(pool, backends, options.device)
    return vendors


def discover_other_gpus(pool: WorkerPool, has_sign: bool) -> Vendor | None:
    """Start the back end for other vendors' GPUs, but only if the host shows a sign of one."""
    vendor = Vendor(OTHER_GPUS)
    with contextlib.suppress(*failures.FAILURES):
        vendor.worker = pool.spawn(vendor.backend, vendor.backend)
        vendor.hints = vendor.worker.service.hints()
    return _search(pool, vendor) if vendor.hints and (has_sign or vendor.hints.nodes) else None


def _discover(pool: WorkerPool, backends: list[str], selector: Selector) -> list[Vendor]:
    vendors = [Vendor(backend, selector.names(backend)) for backend in backends]
    pool.context.parallel_map(lambda vendor: _search(pool, vendor), vendors)
    lacking = [vendor for vendor in vendors if vendor.missing_environment]
    for vendor in lacking:
        pool.set_backend_env(vendor.backend, vendor.missing_environment)
    pool.context.parallel_map(lambda vendor: _search(pool, vendor), lacking)
    return vendors


def _search(pool: WorkerPool, vendor: Vendor) -> Vendor:
    """List a vendor's devices. If variables are missing, return early, to be called again."""
    started = time.monotonic()
    try:
        worker = vendor.worker = pool.spawn(vendor.backend, vendor.backend)
        if vendor.hints is None:
            vendor.hints = worker.service.hints()
            if vendor.hints and vendor.hints.withheld:
                vendor.withheld, vendor.finding = True, skipped(WITHHELD)
                return vendor
            if vendor.hints and vendor.hints.why_absent and not vendor.is_named:
                vendor.finding = failed("no-device", vendor.hints.why_absent)
                return vendor
            vendor.missing_environment = worker.service.missing_environment()
            if vendor.missing_environment:
                worker.close()
                return vendor
        driver = _start(pool, vendor.backend, worker)
        vendor.finding = _started(vendor, driver)
        vendor.targets = _identify_all(pool, vendor.backend, worker, driver.devices)
    except failures.FAILURES as error:
        vendor.finding = failures.describe(error, pool.context)
        if vendor.finding.cause in ("timeout", "hang") and vendor.worker:
            vendor.worker.skip_monitoring.set()  # it would wait for the same stuck driver
    vendor.finding = replace(_with_variables(vendor), seconds=time.monotonic() - started)
    return vendor


def _start(pool: WorkerPool, backend: str, worker: Worker) -> Driver:
    try:
        return worker.service.start()
    except WorkerLost as lost:
        if not lost.is_monitoring_crash:
            raise
    # The monitoring library was asked why the driver failed. Its crash must not hide that failure.
    return without_monitoring(pool, backend, lambda fresh: fresh.service.start())


def _started(vendor: Vendor, driver: Driver) -> Finding:
    fields: dict[str, Any] = {
        "data": {**driver.data, "version": driver.version},
        "versions": {vendor.backend: driver.version},
    }
    if not driver.devices:
        return failed("no-device", driver.summary, **fields)
    if not vendor.missing_environment:
        return Finding("pass", driver.summary, **fields)
    names = text.listed(vendor.missing_environment)
    summary = f"{driver.summary}, but only after preflight set {names} for itself"
    script = BACKENDS[vendor.backend].setup_script
    fix = f"Source the toolkit's {script} in the job. Otherwise, the job will not find the toolkit."
    return warned("library-missing", summary, fix, **fields)


def _with_variables(vendor: Vendor) -> Finding:
    """Add the visibility variables to a `no-device`, since they are its most common reason."""
    finding = vendor.finding
    if finding.cause != "no-device" or not vendor.hints or not vendor.hints.variables:
        return finding
    shown = ", ".join(f"{name}={value!r}" for name, value in vendor.hints.variables.items())
    return replace(finding, summary=f"{finding.summary}; with {shown}")


def _identify(pool: WorkerPool, target: Target, worker: Worker) -> Identity:
    try:
        return worker.service.identify(target.ordinal)
    except WorkerLost as lost:
        if not lost.is_monitoring_crash:
            raise
        target.monitoring_crashes.append(lost)
    return without_monitoring(pool, target.backend, lambda w: w.service.identify(target.ordinal))


def _identify_all(pool: WorkerPool, backend: str, worker: Worker, count: int) -> list[Target]:
    def identify(ordinal: int, using: Worker | None = None) -> Target:
        target = Target(backend, ordinal, UNIDENTIFIED)
        try:
            if using is None:
                using = target.worker = pool.spawn(target.id, backend)
            target.identity = _identify(pool, target, using)
        except failures.FAILURES as error:
            target.failure = failures.describe(error, pool.context)
        return target

    targets: list[Target] = []
    while worker.alive and len(targets) < count:
        targets.append(identify(len(targets), worker))
    # If the worker died while identifying a device, identify the rest in parallel, one worker
    # each, so that their time-outs overlap.
    return targets + pool.context.parallel_map(identify, range(len(targets), count))
