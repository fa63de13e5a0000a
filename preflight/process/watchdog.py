"""Tells the supervisor which call a worker is in, so that it can name one that hangs or crashes."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

from preflight.core import text
from preflight.core.errors import Unavailable
from preflight.process import ipc

events: int | None = None  # the pipe to the supervisor; None outside a worker
wakeup: int | None = None  # a byte on this makes the supervisor read `events` at once
supervisor_pid: int | None = None
is_tracing = False  # the supervisor keeps a debug log
skips_monitoring = False
crashed_calls: frozenset[str] = frozenset()
_NO_CALL = ipc.pack(None)
_MAX_UNREAD = 1 << 14  # well under the capacity of a pipe
_unread = 0


def send(frame: bytes, is_urgent: bool = True) -> None:
    """Send a message. Wake the supervisor only if it is urgent, because that is slow."""
    global _unread
    while frame and events is not None and wakeup is not None:
        written = os.write(events, frame[:_MAX_UNREAD])
        frame, _unread = frame[written:], _unread + written
        if is_urgent or _unread >= _MAX_UNREAD:
            _unread = 0
            os.write(wakeup, b"!")


def trace(line: str) -> None:
    """Add a line to the debug log."""
    if is_tracing:
        send(ipc.pack(line))


class _Guard:
    """This is a class because a generator would be slower than many of the guarded calls."""

    def __init__(self, call: ipc.Call) -> None:
        self._call = call
        self._frame = ipc.pack(call)

    def __enter__(self) -> None:
        name = self._call.name
        if self._call.monitoring and (skips_monitoring or name in crashed_calls):
            raise Unavailable(f"{name} was not tried, since an earlier call hung or crashed")
        send(self._frame, is_tracing)

    def __exit__(self, kind: object, error: BaseException | None, where: object) -> None:
        if isinstance(error, Exception):
            trace(f"{self._call.name} raised {error!r}")
        send(_NO_CALL, is_tracing)


@functools.cache
def guard(
    name: str,
    *,
    slow: bool = False,
    on_device: bool = True,
    deadline: float | None = None,
    monitoring: bool = False,
) -> contextlib.AbstractContextManager[None]:
    """Put a block under a deadline. Guards do not nest. `ipc.Call` explains the arguments."""
    return _Guard(ipc.Call(name, slow, on_device, deadline, monitoring))


def call(
    name: str,
    function: Callable[..., Any],
    *arguments: object,
    private: bool = False,
    **limits: Any,
) -> Any:
    """Call a vendor's function under a guard, and log its arguments and its result.

    With `private`, the result is not logged, because it may describe another user's work.
    """
    is_reading = is_tracing and limits.get("monitoring")
    with guard(name, **limits):
        try:
            result = function(*arguments)
        except Exception as error:
            if is_reading:
                _send_reading(name, arguments, None, getattr(error, "value", None))
            raise
        shown = "(not shown)" if private else result
        if is_tracing:
            trace(f"{name}({', '.join(map(_show, arguments))}) = {_show(shown)}")
        if is_reading:
            _send_reading(name, arguments, shown, None)
    return result


def _send_reading(name: str, arguments: object, result: object, error: int | None) -> None:
    from preflight.process import plain_data

    send(ipc.pack(ipc.Reading(name, plain_data.of(arguments), plain_data.of(result), error)))


def _show(value: Any) -> str:
    """Format an argument. A number that cffi allocated is an output, so show what it holds."""
    if " owning " in (shown := str(value)) and shown.startswith("<cdata"):
        with contextlib.suppress(IndexError, TypeError):
            return f"&{value[0]}"
    return text.clip(shown, 200)
