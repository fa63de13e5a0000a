"""Does work in a thread that can be abandoned if it hangs, as on a dead network mount."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from typing import TypeVar

from preflight.process.run_context import TICK
from preflight.process.stopwatch import Stopwatch

_Result = TypeVar("_Result")


class Overdue(Exception):
    """The work has not ended. Its thread may still finish it."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


def run(work: Callable[[], _Result], deadline: Callable[[], float]) -> _Result:
    """Return what the work returns, or raise what it raises. The deadline may change meanwhile."""
    results: list[_Result] = []
    errors: list[Exception] = []

    def attempt() -> None:
        try:
            results.append(work())
        except Exception as error:
            errors.append(error)

    in_context, watch = contextvars.copy_context().run, Stopwatch()
    thread = threading.Thread(target=in_context, args=(attempt,), name="preflight", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # the limit on processes allows no more threads
        attempt()
    while not (results or errors):
        if watch.counted > deadline():
            raise Overdue(watch.counted)
        thread.join(TICK)
        watch.advance()
    if errors:
        raise errors[0]
    return results[0]
