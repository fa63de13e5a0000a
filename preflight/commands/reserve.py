"""Reserves devices for a job, checks them, and replaces those that fail."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from preflight.checks import INIT
from preflight.commands import pick
from preflight.core.options import Options
from preflight.host.reservation import LockNames, Reservation
from preflight.process.launcher import Launcher
from preflight.process.run_context import TICK, RunContext
from preflight.process.stopwatch import Stopwatch
from preflight.runner import device_session, peer_comparison, session
from preflight.runner.device_result import DeviceResult
from preflight.runner.device_runner import check_device
from preflight.runner.discovery import Target
from preflight.runner.group_runner import check_groups
from preflight.runner.worker_pool import WorkerPool

_BUSY_PAUSE = 1.0  # before a device that some process was using is looked at again
_LAST_SECONDS = 1.0  # stop waiting before --timeout does, since `busy` says more than `timeout`

OnWait = Callable[[dict[str, str]], None]  # is given why each device cannot be had, by its id


def _key(target: Target) -> LockNames:
    return target.identity.lock_names or (target.id,)


def _is_shared(result: DeviceResult) -> bool:
    return any(finding.cause == "device-occupied" for finding in result.findings.values())


def _used_by(result: DeviceResult) -> str:
    holders = (each for f in result.findings.values() for each in f.data.get("holders", ()))
    who = next((f"pid {each['pid']}" for each in holders), "a process")
    return f"in use by {who}, which has not reserved it"


class _Search:
    """Looks for `count` healthy devices among the candidates, and keeps them reserved."""

    def __init__(
        self,
        pool: WorkerPool,
        reservation: Reservation,
        candidates: list[Target],
        count: int,
        options: Options,
    ) -> None:
        self._pool, self._reservation, self._count = pool, reservation, count
        self._wait = options.wait
        self._options = replace(options, wait=0)
        self._hopeful = {_key(target): target for target in candidates}
        # Such as the CPU, which every job shares.
        self._unlockable = [_key(target) for target in candidates if not target.identity.key]
        self._busy_until: dict[LockNames, float] = {}
        self.results: dict[LockNames, DeviceResult] = {}

    def _take(self, keys: list[LockNames], count: int) -> list[LockNames]:
        free = [key for key in keys if key in self._unlockable][:count]
        rest = self._reservation.take([k for k in keys if k not in free], count - len(free))
        return [*free, *rest] if len(free) + len(rest) == count else []

    def _check(self, keys: list[LockNames]) -> None:
        def check(key: LockNames) -> None:
            self.results[key] = check_device(self._pool, self._hopeful[key], self._options)

        self._pool.context.parallel_map(check, keys)

    def _passed(self, keys: list[LockNames]) -> list[LockNames]:
        """Return the devices that are healthy. Give up the others, for now or for good."""
        passed = [key for key in keys if pick.is_healthy(self.results[key], self._options)]
        for key in keys:
            self._busy_until.pop(key, None)
            if key not in passed and self.results[key].may_pass_later():
                self._busy_until[key] = time.monotonic() + _BUSY_PAUSE
            elif key not in passed:
                del self._hopeful[key]
        return passed

    def _attempt(self) -> list[LockNames]:
        """Reserve and check devices until enough have passed, or no more can be had right now."""
        # A busy device is looked at without a reservation, so that the job holds none as it waits.
        due = [key for key, until in self._busy_until.items() if until <= time.monotonic()]
        self._check(due := list(self._reservation.available(due).free) if due else [])
        self._passed(due)
        untried = [key for key in self._hopeful if key not in self._busy_until]
        passed: list[LockNames] = []
        # A device that another process shares is used only if there is no idle one.
        while (missing := self._count - sum(not _is_shared(self.results[k]) for k in passed)) > 0:
            if not self._pool.context.remaining() or not (taken := self._take(untried, missing)):
                break
            untried = [key for key in untried if key not in taken]
            self._check(taken)
            passed += self._passed(taken)
        chosen = sorted(passed, key=lambda key: _is_shared(self.results[key]))[: self._count]
        if len(chosen) < self._count:
            return []
        self._reservation.release(set(self.results) - set(chosen))
        check_groups(self._pool, [self.results[key] for key in chosen], self._options)
        for key in chosen:
            session.account_for(self.results[key], self._options)
        return chosen if self._passed(chosen) == chosen else []

    def _obstacles(self) -> dict[LockNames, str]:
        """Say why each device that may still do cannot be had."""
        in_use = {key: _used_by(self.results[key]) for key in self._busy_until}
        return {**in_use, **self._reservation.available(list(self._hopeful)).reasons}

    def run(self, on_wait: OnWait) -> list[Target]:
        """Return the devices, or nothing if the wait is over or too few are left."""
        context, end, watch = self._pool.context, time.monotonic() + self._wait, Stopwatch()
        while len(self._hopeful) >= self._count:
            if chosen := self._attempt():
                return [self._hopeful[key] for key in chosen]
            self._reservation.wait_for(list(self._hopeful), self._count, self._busy_until)
            obstacles = self._obstacles()
            # Another preflight's probe ends soon, so that is waited for even without --wait.
            is_brief = len(self._hopeful) - len(obstacles) >= self._count
            watch.advance()
            may_wait = time.monotonic() < end or (
                is_brief and watch.counted < device_session.LOCK_DEADLINE
            )
            if not may_wait or context.remaining() < _LAST_SECONDS:
                break
            if len(self._hopeful) >= self._count and not is_brief:
                on_wait({self._hopeful[key].id: why for key, why in obstacles.items()})
            context.pause("the job", "waiting for devices", TICK)
        return []

    def give_up(self) -> int:
        """Record which devices could not be had. Returns how many could."""
        if len(self._hopeful) < self._count:  # waiting would not have helped
            return len(self._hopeful)
        obstacles = self._obstacles()
        if len(self._hopeful) - len(obstacles) >= self._count:
            obstacles = dict.fromkeys(self._hopeful, device_session.IN_USE_BY_PREFLIGHT)
        for key in set(obstacles) - set(self._busy_until):
            refusal = device_session.unavailable(obstacles[key])
            self.results[key] = DeviceResult(
                self._hopeful[key], {"lock": refusal}, halt_reason=f"not run: {refusal.summary}"
            )
        return len(self._hopeful) - len(obstacles)


def reserve(
    reservation: Reservation,
    count: int | None,
    options: Options,
    launcher: Launcher,
    context: RunContext,
    on_wait: OnWait = lambda _: None,
) -> pick.Pick:
    """Reserve `count` healthy devices, or all selected ones. On a failure nothing stays held."""
    if (refusal := session.refusal_of(launcher)) is not None:
        return pick.Pick(refusal, reason=str(launcher.refusal))
    options = replace(options, reservations=reservation.tokens)
    with WorkerPool(launcher, context) as pool:
        host, targets = session.survey(pool, options)
        cpu = [target for target in targets if target.backend == "cpu"]  # it counts as one device
        candidates = (pick.of_one_vendor(targets) or cpu) if count else targets
        needed = count or max(len(targets), 1)
        is_fit = pick.is_host_fit(host, len(targets), options) and (
            bool(count) or all(each.verdict(options.strict) == "healthy" for each in host.values())
        )
        search = _Search(pool, reservation, candidates, needed, options)
        chosen = search.run(on_wait) if is_fit else []
        found = len(chosen) or (search.give_up() if is_fit else len(candidates))
    broken = {_key(t): DeviceResult(t, {INIT.name: t.failure}) for t in targets if t.failure}
    tried = {**broken, **search.results}
    devices = [tried[_key(target)] for target in targets if _key(target) in tried]
    for device in devices:
        if device.target not in chosen:
            device.halt_reason = device.halt_reason or "not run, since the job does not get it"
        session.account_for(device, options)
    peer_comparison.compare(devices)
    report = session.Results(host, devices, is_for_job=True).report(options, context)
    healthy = {device.id for device in report.devices if device.verdict == "healthy"}
    unfit = [target for target in chosen if target.id not in healthy]
    if not chosen or unfit or context.interrupted or not (count or report.ok):
        reservation.close()
        return pick.refused(report, found - len(unfit), needed, options.wait, context)
    return pick.granted(report, chosen)
