"""A worker's main loop: run each request on the agent, and reply."""

from __future__ import annotations

import functools
import gc
import importlib
import os
import traceback
from typing import Any

from preflight.core.errors import DeviceError, InternalError, Unavailable
from preflight.process import ipc, watchdog

SERVICE = "preflight.worker.service"


@functools.cache
def _service() -> Any:
    return importlib.import_module(SERVICE).Service()


def _answer(method: str, arguments: tuple[Any, ...]) -> bytes:
    try:
        return ipc.pack(ipc.Reply(getattr(_service(), method)(*arguments)))
    except (DeviceError, Unavailable) as error:
        return ipc.pack(ipc.Reply(error=error))
    except Exception as error:
        summary = f"{type(error).__name__}: {error}"
        return ipc.pack(ipc.Reply(error=InternalError(summary, traceback.format_exc())))


def serve(requests: int, events: int) -> None:
    for descriptor in (requests, events):
        os.set_inheritable(descriptor, False)
    watchdog.connect(events)
    gc.freeze()  # so that a collection does not copy every page shared with the helper
    gc.enable()
    buffer = bytearray()
    while chunk := os.read(requests, 1 << 16):
        buffer += chunk
        for method, arguments in ipc.unpack(buffer):
            watchdog.send(_answer(method, arguments))
