"""Reserves devices for a job, checks them, and replaces those that fail."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from preflight.checks import LOCK
from preflight.commands import pick
from preflight.core import limits, verdict
from preflight.core.finding import OTHER_DEVICES
from preflight.core.options import Options
from preflight.formats.summary import fold_ids
from preflight.host.reservation import LockNames, Reservation
from preflight.process.launcher import Launcher
from preflight.process.run_context import TICK, RunContext
from preflight.process.stopwatch import Stopwatch
from preflight.runner import device_session, session
from preflight.runner.device_result import DeviceResult
from preflight.runner.discovery import Target
from preflight.runner.session import Run
from preflight.runner.worker_pool import WorkerPool

_BUSY_PAUSE = 1.0  # before a device that some process was using is looked at again
_LAST_SECONDS = 1.0  # stop waiting before --timeout does, since `busy` says more than `timeout`
_REPEAT_SECONDS = 2.0

OnWait = Callable[[dict[str, str]], None]  # is given why each device cannot be had, by its id


def wait_messages(show: Callable[[str], None]) -> OnWait:
    """Say who holds what, each time that changes."""
    last_words, last_time = "", -_REPEAT_SECONDS

    def say(obstacles: dict[str, str]) -> None:
        nonlocal last_words, last_time
        groups: dict[str, list[str]] = {}
        for name in sorted(obstacles, key=lambda name: (len(name), name)):
            groups.setdefault(obstacles[name], []).append(name)
        words = "; ".join(f"{fold_ids(ids)} {why}" for why, ids in groups.items())
        if words != last_words and time.monotonic() > last_time + _REPEAT_SECONDS:
            show(f"waiting: {words}")
            last_words, last_time = words, time.monotonic()

    return say


def _key(target: Target) -> LockNames:
    return target.identity.lock_names or (target.id,)


class Search:
    """Looks for healthy devices among those of a run, and keeps them reserved."""

    def __init__(
        self, run: Run, reservation: Reservation, count: int | None, on_wait: OnWait
    ) -> None:
        self._run, self._reservation, self._on_wait = run, reservation, on_wait
        self._needs_all = count is None
        self._candidates: dict[LockNames, Target] = {}
        self._busy_until: dict[LockNames, float] = {}
        self.count = count or 1
        self.usable: list[Target] = []  # those that the job could have, even if they are too few

    def _result(self, key: LockNames) -> DeviceResult:
        return self._run.results[self._candidates[key].id]

    def _is_shared(self, key: LockNames) -> bool:
        return any(each.cause == "device-occupied" for each in self._result(key).findings.values())

    def _take(self, keys: list[LockNames], count: int) -> list[LockNames]:
        # Some devices need no lock, such as the CPU, which every job shares.
        free = [key for key in keys if not self._candidates[key].identity.key][:count]
        rest = self._reservation.take([key for key in keys if key not in free], count - len(free))
        return [*free, *rest] if len(free) + len(rest) == count else []

    def _check(self, keys: list[LockNames]) -> None:
        targets = [self._candidates[key] for key in keys]
        self._run.context.parallel_map(lambda target: self._run.check(target, wait=False), targets)

    def _healthy(self, keys: list[LockNames]) -> list[LockNames]:
        """Return those that are healthy, also when compared with their peers and their history."""
        if not keys:
            return []
        healthy = pick.healthy_targets(self._run, self._run.preview(self._run.options.strict))
        return [key for key in keys if self._candidates[key] in healthy]

    def _drop_unhealthy(self, keys: list[LockNames], healthy: list[LockNames]) -> None:
        """Give up the devices that are not healthy. A busy one is looked at again later."""
        for key in keys:
            self._busy_until.pop(key, None)
            if key not in healthy and self._result(key).may_pass_later():
                self._busy_until[key] = time.monotonic() + _BUSY_PAUSE
            elif key not in healthy:
                del self._candidates[key]

    def _look_at_busy_devices(self) -> None:
        """This takes no reservation, so that the job holds none while it waits."""
        due = [key for key, until in self._busy_until.items() if until <= time.monotonic()]
        if due:
            self._check(due := list(self._reservation.available(due).free))
            self._drop_unhealthy(due, self._healthy(due))

    def _reserve_enough(self) -> tuple[list[LockNames], list[LockNames]]:
        """Reserve and check devices until enough are healthy, or no more can be had right now.

        Returns the reserved devices, and the healthy ones among them. A device that another
        process shares is given back while an untried one is free, and is tried again last.
        """
        untried = [key for key in self._candidates if key not in self._busy_until]
        held, healthy, given_back = list[LockNames](), list[LockNames](), list[LockNames]()
        while len(healthy) < self.count and self._run.context.remaining():
            if not (taken := self._take([*untried, *given_back], self.count - len(healthy))):
                break
            untried = [key for key in untried if key not in taken]
            given_back = [key for key in given_back if key not in taken]
            self._check(taken)
            held += taken
            healthy = self._healthy(held)
            if shared := [key for key in healthy if self._is_shared(key)]:
                shared = shared[: len(self._reservation.available(untried).free)]
                self._reservation.release(shared)
                given_back += shared
                held = [key for key in held if key not in shared]
                healthy = [key for key in healthy if key not in shared]
        return held, healthy

    def _attempt(self) -> list[LockNames]:
        self._look_at_busy_devices()
        held, healthy = self._reserve_enough()
        self._drop_unhealthy(held, healthy)
        if len(chosen := healthy[: self.count]) < self.count:
            return []
        self._reservation.release(set(held) - set(chosen))
        self._run.check_together([self._candidates[key] for key in chosen])
        self._drop_unhealthy(chosen, healthy := self._healthy(chosen))
        return chosen if healthy == chosen else []

    def _obstacles(self) -> dict[LockNames, str]:
        """Say why each remaining candidate cannot be had."""
        in_use = {key: _used_by(self._result(key)) for key in self._busy_until}
        return {**in_use, **self._reservation.available(list(self._candidates)).reasons}

    def _is_worth_waiting(self) -> bool:
        """Waiting does not help if the host's own findings will refuse the job."""
        run, ids = self._run, [target.id for target in self._candidates.values()]
        if self._needs_all:
            ids.append(OTHER_DEVICES)
        report = run.preview(run.options.strict)
        return pick.has_expected_devices(run) and verdict.allows(report, run.options.strict, ids)

    def _wait_for_devices(self) -> list[Target]:
        """Return the devices, or nothing if the wait is over or too few are left."""
        context, watch = self._run.context, Stopwatch()
        end = time.monotonic() + self._run.options.wait
        is_worth_waiting = functools.cache(self._is_worth_waiting)
        while len(self._candidates) >= self.count:
            if chosen := self._attempt():
                return [self._candidates[key] for key in chosen]
            self._reservation.wait_for(list(self._candidates), self.count, self._busy_until)
            obstacles = self._obstacles()
            # Another preflight's probe ends soon, so that is waited for even without --wait.
            is_brief = len(self._candidates) - len(obstacles) >= self.count
            watch.advance()
            may_wait = time.monotonic() < end or (
                is_brief and watch.counted < limits.LOCK_DEADLINE.value
            )
            if not may_wait or context.remaining() < _LAST_SECONDS or not is_worth_waiting():
                break
            if len(self._candidates) >= self.count and not is_brief:
                self._on_wait({self._candidates[key].id: why for key, why in obstacles.items()})
            context.pause("the job", "waiting for devices", TICK)
        return []

    def _give_up(self) -> list[Target]:
        """Record which devices could not be had. Returns those that could."""
        if len(self._candidates) < self.count:  # waiting would not have helped
            return list(self._candidates.values())
        obstacles = self._obstacles()
        if len(self._candidates) - len(obstacles) >= self.count:
            obstacles = dict.fromkeys(self._candidates, device_session.IN_USE_BY_PREFLIGHT)
        for key in set(obstacles) - set(self._busy_until):
            target, refusal = self._candidates[key], device_session.unavailable(obstacles[key])
            self._run.results[target.id] = DeviceResult(
                target, {LOCK.name: refusal}, halt_reason=f"not run: {refusal.summary}"
            )
        return [target for key, target in self._candidates.items() if key not in obstacles]

    def choose(self, run: Run) -> Sequence[Target]:
        if self._needs_all:
            targets, self.count = run.targets, max(len(run.targets), 1)
        else:
            cpu = [target for target in run.targets if target.backend == "cpu"]  # one device
            targets = pick.of_one_vendor(run.targets) or cpu
            suspected = run.suspects()
            targets.sort(key=lambda target: target.identity.key in suspected)
        self._candidates = {_key(target): target for target in targets}
        chosen = self._wait_for_devices()
        self.usable = chosen or self._give_up()
        # A job that takes every device is judged like the gate, so no finding is left out.
        return chosen if pick.has_expected_devices(run) and not self._needs_all else ()


def _used_by(result: DeviceResult) -> str:
    pids = (finding.holder for finding in result.findings.values() if finding.holder)
    who = next((f"pid {pid}" for pid in pids), "a process")
    return f"in use by {who}, which has not reserved it"


def reserve(
    reservation: Reservation,
    count: int | None,
    options: Options,
    launcher: Launcher,
    context: RunContext,
    on_wait: OnWait = lambda _: None,
) -> pick.Pick:
    """Reserve `count` healthy devices, or all selected ones. On a failure nothing stays held."""
    if (refusal := session.refusal_of(launcher, options)) is not None:
        return pick.Pick(refusal, reason=str(launcher.refusal))
    with WorkerPool(launcher, context, options.policy.limits) as pool:
        size = options.job_size or count  # it is smaller if several jobs divide the devices
        options = replace(options, reservations=reservation.tokens, is_for_job=True, job_size=size)
        run = Run(pool, options)
        search = Search(run, reservation, count, on_wait)
        report = run.execute(search.choose)
    if count is None and len(search.usable) == search.count:
        report = verdict.judge(report, options.strict, [target.id for target in search.usable])
    failed = {device.id for device in report.devices if device.verdict != "healthy"}
    found = sum(target.id not in failed for target in search.usable)
    picked = pick.conclude(run, report, found, search.count)
    if not picked.report.ok:
        reservation.close()
    return picked
