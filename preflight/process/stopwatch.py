"""Measures a wait, without the time in which the job was stopped, frozen or starved of CPU."""

from __future__ import annotations

import time

from preflight.process import threads
from preflight.process.run_context import TICK

# `advance` is called once a tick. If much more time has passed, this process was not running.
_MAX_STEP = 2 * TICK


class Stopwatch:
    """Call `advance` at least once a tick."""

    def __init__(self) -> None:
        self.counted = 0.0
        self.stalled = 0.0  # time in which we ran, but the process that we wait for could not
        self._last = time.monotonic()
        self._cpu_seconds: float | None = None

    def advance(self, pid: int | None = None) -> None:
        """Count the time since the last call. With `pid`, count only while it could run."""
        now = time.monotonic()
        step, self._last = min(now - self._last, _MAX_STEP), now
        usable = step if pid is None else min(step, self._usable(threads.of(pid), step))
        self.counted += usable
        self.stalled += step - usable

    def _usable(self, found: list[threads.Thread], step: float) -> float:
        before, self._cpu_seconds = self._cpu_seconds, sum(each.cpu_seconds for each in found)
        states = {each.state for each in found}
        if states & {"T", "t"}:
            return 0
        if "R" in states:  # it wants a CPU, so count only what it got
            return 0 if before is None else max(self._cpu_seconds - before, 0)
        return step
