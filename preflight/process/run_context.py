"""What the threads of one run share: its deadline, and what each is waiting for."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

TICK = 0.1  # no wait is longer, so that an interrupt is seen soon

_In = TypeVar("_In")
_Out = TypeVar("_Out")


class RunContext:
    """Shared by all threads of a run. `waiting` is what the progress line shows."""

    def __init__(self, timeout: float | None = None) -> None:
        self.timeout = timeout
        self.started = time.monotonic()
        self.interrupted = False  # a plain flag, so that a signal handler may set it
        self.waiting: dict[str, str] = {}
        self.span: tuple[float, float] | None = None  # start and length of a long load

    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def remaining(self) -> float:
        if self.interrupted:
            return 0
        return math.inf if self.timeout is None else max(self.timeout - self.elapsed(), 0)

    def stop_cause(self) -> str | None:
        """Say why the run has to end, or return None while it may go on."""
        return None if self.remaining() else "interrupted" if self.interrupted else "timeout"

    def pause(self, who: str, reason: str, seconds: float) -> None:
        self.waiting[who] = reason
        end = time.monotonic() + seconds
        while (left := min(end - time.monotonic(), self.remaining())) > 0:
            time.sleep(min(left, TICK))
        self.waiting.pop(who, None)

    def parallel_map(self, work: Callable[[_In], _Out], items: Sequence[_In]) -> list[_Out]:
        """Work on all items at once, in threads. An exception in the caller stops them all."""
        if len(items) < 2:
            return [work(item) for item in items]
        with ThreadPoolExecutor(len(items), "preflight") as pool:
            try:
                return list(pool.map(work, items))
            except BaseException:
                self.interrupted = True
                raise
