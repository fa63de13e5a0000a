"""In a worker: tells the supervisor which call is running, so that a hang has a name."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator

from preflight.process import ipc

_events: int | None = None
_pack = functools.lru_cache(maxsize=None)(ipc.pack)


def connect(events: int) -> None:
    global _events
    _events = events


def send(frame: bytes) -> None:
    while frame and _events is not None:
        frame = frame[os.write(_events, frame) :]


@contextlib.contextmanager
def guard(
    name: str, *, slow: bool = False, on_device: bool = True, deadline: float | None = None
) -> Iterator[None]:
    """Wraps one call. These do not nest."""
    send(_pack(ipc.Call(name, slow, on_device, deadline)))
    try:
        yield
    finally:
        send(_pack(None))
