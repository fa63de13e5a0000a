"""The supervisor's side of a device: its lock, and a worker that is replaced when it is lost."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import replace

from preflight.core import limits
from preflight.core.errors import ContextNeeded
from preflight.core.finding import Finding, failed, warned
from preflight.core.options import Options
from preflight.host.device_lock import OWN_JOB, VARIABLE, DeviceLock
from preflight.process.stopwatch import Stopwatch
from preflight.process.worker import WorkerLost
from preflight.runner import failures
from preflight.runner.discovery import Target
from preflight.runner.worker_pool import Worker, WorkerPool

IN_USE_BY_PREFLIGHT = "being checked by another preflight"
_LOCK_POLL = 0.05
# A stuck device may stop the second worker at an earlier call, which a third one confirms.
_MAX_ATTEMPTS = 3
_MAX_CRASHED_CALLS = 3  # after that, the device is checked without the monitoring library
_log = logging.getLogger(__name__)

Step = Callable[[Worker], Finding]


def unavailable(why: str) -> Finding:
    """Describe a device that another preflight, or its job, has taken."""
    fix = "Wait until that run has finished, choose another device, or pass --wait 10m."
    if why.endswith(OWN_JOB):
        fix = f"Pass the job's {VARIABLE} on to this process. tox and sudo remove it by default."
    return failed("device-occupied", f"the device is {why}", fix, ran=False, halts=True)


class DeviceSession:
    """Runs steps on one device, or on several in one worker."""

    def __init__(self, pool: WorkerPool, options: Options, *targets: Target) -> None:
        self._pool = pool
        self._targets = targets
        self._lock = DeviceLock(options.lock_dir, options.reservations)
        self._worker: Worker | None = None
        self._for_all_levels = options.reaches("standard")
        self._may_probe = False
        self.in_use: bool | None = None  # as last seen
        pool.callback(self._lock.release)

    def _lock_names(self) -> list[str]:
        """Sort the names, so that two runs never each hold a lock that the other waits for."""
        return sorted({name for target in self._targets for name in target.identity.lock_names})

    def reservation(self) -> Finding | None:
        """Return a failure if another job has reserved one of the devices."""
        holder = next(filter(None, map(self._lock.reserved_by, self._lock_names())), None)
        return unavailable(f"reserved by {holder}") if holder else None

    def lock(self, wait: bool = True) -> Finding | None:
        """Take the devices' locks before work that needs a context. Returns why that failed."""
        context, watch = self._pool.context, Stopwatch()
        deadline = limits.LOCK_DEADLINE.value if wait else 0
        for key in self._lock_names():
            _log.debug("locking %s, deadline %g s", key, deadline)
            while not self._lock.try_acquire(key):
                if reserved := self.reservation():
                    return reserved
                watch.advance()
                is_late = watch.counted >= deadline or not context.remaining()
                if is_late or context.has_enough:
                    return unavailable(IN_USE_BY_PREFLIGHT)
                context.pause(self._targets[0].id, "another preflight", _LOCK_POLL)
        self._may_probe = True
        return None

    def _crashed_calls(self) -> frozenset[str]:
        crashes = (crash for target in self._targets for crash in target.monitoring_crashes)
        return frozenset(crash.call.name for crash in crashes if crash.call)

    def _uses_monitoring(self) -> bool:
        return len(self._crashed_calls()) < _MAX_CRASHED_CALLS

    def _can_avoid(self, lost: WorkerLost) -> bool:
        """Tell whether this is a crash in a monitoring call that the next worker can omit."""
        if not (lost.call and lost.is_monitoring_crash and self._uses_monitoring()):
            return False
        return lost.call.name not in self._crashed_calls()

    def _send_kernels(self, worker: Worker) -> None:
        backend = self._targets[0].backend
        for target in filter(None, {each.identity.compile_target for each in self._targets}):
            modules = self._pool.kernels.get(backend, target, self._for_all_levels)
            worker.service.accept_compiled(target, modules)

    def _attached_worker(self) -> Worker:
        if self._worker is None or not self._worker.alive:
            first, self._worker = self._targets[0], None
            worker, first.worker = first.worker, None
            if worker is None or not worker.alive:
                worker = self._pool.spawn(first.id, first.backend)
            worker.label, worker.uses_monitoring = first.id, self._uses_monitoring()
            worker.crashed_calls = self._crashed_calls()
            with contextlib.ExitStack() as unless_ready:
                unless_ready.callback(worker.close)
                for target in self._targets:
                    worker.service.attach(target.ordinal, target.identity)
                if self._may_probe:
                    self._send_kernels(worker)
                unless_ready.pop_all()
            self._worker = worker
        return self._worker

    def call(self, step: Step, only_warns: bool = False) -> Finding:
        """Run a step, and turn whatever happens into a finding. Raises only `ContextNeeded`.

        A stall in a monitoring library is no hang, since a job can do without that. It is a
        timeout, or with `only_warns` a warning. After a crash in it, the step is repeated without
        the call that crashed. Other calls and other devices keep their readings.
        """
        started, is_attached = time.monotonic(), False
        try:
            worker, is_attached = self._attached_worker(), True
            finding = step(worker)
        except ContextNeeded:
            raise
        except failures.FAILURES as error:
            if isinstance(error, WorkerLost) and self._can_avoid(error):
                for target in self._targets:
                    target.monitoring_crashes.append(error)
                return self.call(step, only_warns)
            finding = failures.describe(error, self._pool.context)
            if isinstance(error, WorkerLost) and _may_be_a_hang(error):
                if not _is_monitoring(error):
                    finding = self._confirm_hang(step, error, finding)
                elif only_warns and is_attached:
                    summary = f"not checked: {finding.summary}"
                    finding = warned("timeout", summary, data=finding.data, ran=False)
        if finding.in_use is not None:
            self.in_use = finding.in_use
        return replace(finding, seconds=time.monotonic() - started)

    def _confirm_hang(self, step: Step, first: WorkerLost, timeout: Finding) -> Finding:
        """Repeat a step that timed out, in fresh workers. A repeat on an idle device is a hang."""

        def unconfirmed(why: str) -> Finding:
            return replace(timeout, summary=f"{timeout.summary}; {why}")

        overran = [first.call]
        while len(overran) < _MAX_ATTEMPTS:
            try:
                if not self._is_idle():
                    return unconfirmed("another process may be slowing the device down")
                again = step(self._attached_worker())
            except failures.FAILURES as error:
                again = failures.describe(error, self._pool.context)
                is_stall = isinstance(error, WorkerLost) and _may_be_a_hang(error)
                if isinstance(error, WorkerLost) and is_stall and not _is_monitoring(error):
                    if error.call not in overran:
                        overran.append(error.call)
                        continue
                    if self.in_use is False:
                        summary = (
                            f"{again.summary}, twice, in new worker processes on an idle device"
                        )
                        return replace(again, status="fail", cause="hang", summary=summary)
                    return unconfirmed(
                        "this happened twice, but it is unknown whether another process uses the "
                        "device"
                    )
            if again.verdict() == "faulty":
                return replace(again, halts=True)
            return unconfirmed(f"in a new worker process: {again.summary}")
        return unconfirmed("new worker processes also timed out, but in other calls")

    def _is_idle(self) -> bool:
        if (seen := self._attached_worker().service.in_use()) is not None:
            self.in_use = seen
        return self.in_use is not True

    def stop_worker(self) -> bool:
        """Kill the worker. Returns False if it cannot be killed."""
        return self._worker is None or self._worker.close()

    def close(self) -> bool:
        """Kill the worker, and release the locks. Returns False if it cannot be killed."""
        has_ended = self.stop_worker()
        self._lock.release()
        return has_ended


def _is_monitoring(lost: WorkerLost) -> bool:
    return lost.call is not None and lost.call.monitoring


def _may_be_a_hang(lost: WorkerLost) -> bool:
    on_device = lost.call is not None and lost.call.on_device
    return lost.how == "overran" and on_device and not lost.unkillable
