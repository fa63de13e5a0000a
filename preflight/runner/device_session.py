"""One device as the supervisor sees it: a worker, replaced when a call overruns."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

from preflight.core import text
from preflight.core.errors import ContextNeeded, DeviceError
from preflight.core.finding import Finding, failed, warned
from preflight.process.worker import Worker, WorkerLost
from preflight.runner import failures
from preflight.runner.discovery import Target
from preflight.runner.worker_pool import WorkerPool

LOCK_DEADLINE = 60.0
_TURN_POLL = 0.05
# A wedged device may stop the second worker at an earlier call, which a third confirms.
_MAX_ATTEMPTS = 3

Step = Callable[[Worker], Finding]


class DeviceSession:
    def __init__(self, pool: WorkerPool, target: Target, *peers: Target) -> None:
        self._crew = pool
        self._target = target
        # In one order everywhere, so that two runs never each hold what the other waits for.
        self._all = sorted((target, *peers), key=lambda each: each.identity.key or "")
        self._worker: Worker | None = None
        self.in_use: bool | None = None  # as last seen

    def worker(self) -> Worker:
        """A worker that is attached to the device, and whose turn it is."""
        if self._worker is None or not self._worker.alive:
            target, self._worker = self._target, None
            worker, target.worker = target.worker, None
            if worker is None or not worker.alive:
                worker = self._crew.spawn(target.id, target.backend)
            worker.label = target.id
            with contextlib.ExitStack() as unless_ready:
                unless_ready.callback(worker.close)
                for each in self._all:
                    worker.call("attach", each.ordinal, each.identity)
                    self._await_turn(worker, each.identity.key)
                unless_ready.pop_all()
            self._worker = worker
        return self._worker

    def _await_turn(self, worker: Worker, key: str | None) -> None:
        end = time.monotonic() + LOCK_DEADLINE
        while key and not worker.call("take_turn", key):
            if time.monotonic() > end:
                held = f"another preflight has had this device for {text.duration(LOCK_DEADLINE)}"
                fix = (
                    "Let it finish. If `ps` shows preflight-probe in state D, the driver is stuck."
                )
                raise DeviceError("lock", "device-occupied", held, fix=fix)
            self._crew.context.pause(worker.label, "another preflight", _TURN_POLL)

    def attempt(self, step: Step, only_warns: bool = False) -> Finding:
        """The step's finding, whatever happens. Raises only `ContextNeeded`.

        With `only_warns`, no job needs the step's own calls, so a stall in them is a warning.
        """
        started, is_attached = time.monotonic(), False
        try:
            worker, is_attached = self.worker(), True
            finding = step(worker)
        except ContextNeeded:
            raise
        except failures.FAILURES as error:
            finding = failures.describe(error, self._crew.context)
            if isinstance(error, WorkerLost) and _may_be_a_hang(error):
                if only_warns and is_attached:
                    summary = f"not checked: {finding.summary}"
                    finding = warned("timeout", summary, data=finding.data, ran=False)
                else:
                    finding = self._confirm(step, error, finding)
        if finding.in_use is not None:
            self.in_use = finding.in_use
        return replace(finding, seconds=time.monotonic() - started)

    def ask(self, method: str, *arguments: object, only_warns: bool = False) -> Finding:
        return self.attempt(lambda worker: worker.call(method, *arguments), only_warns)

    def _confirm(self, step: Step, first: WorkerLost, timeout: Finding) -> Finding:
        """Repeat an overrun in fresh workers. Only a repeat on an idle device is a hang."""

        def unconfirmed(why: str) -> Finding:
            return replace(timeout, summary=f"{timeout.summary}; {why}")

        overran = [first.call]
        while len(overran) < _MAX_ATTEMPTS:
            try:
                if not self._is_idle():
                    return unconfirmed("another process may be holding the device up")
                again = step(self.worker())
            except failures.FAILURES as error:
                again = failures.describe(error, self._crew.context)
                if isinstance(error, WorkerLost) and _may_be_a_hang(error):
                    if error.call not in overran:
                        overran.append(error.call)
                        continue
                    if self.in_use is False:
                        summary = f"{again.summary}, twice, in fresh workers on an idle device"
                        return failed("hang", summary, data=again.data, halts=True)
                    return unconfirmed("it did so twice, but who else uses the device is unknown")
            if again.verdict() == "faulty":
                return replace(again, halts=True)
            return unconfirmed(f"in a fresh worker: {again.summary}")
        return unconfirmed("fresh workers overran too, but in other calls")

    def _is_idle(self) -> bool:
        seen = self.worker().call("in_use")
        if seen is not None:
            self.in_use = seen
        return self.in_use is not True

    def close(self) -> bool:
        return self._worker is None or self._worker.close()


def _may_be_a_hang(lost: WorkerLost) -> bool:
    on_device = lost.call is not None and lost.call.on_device
    return lost.how == "overran" and on_device and not lost.unkillable
