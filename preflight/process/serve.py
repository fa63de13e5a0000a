"""A worker's main loop: run each request on the service, and reply."""

from __future__ import annotations

import functools
import gc
import importlib
import os

from preflight.core.errors import DeviceError, InternalError, Unavailable
from preflight.process import ipc, watchdog


@functools.cache
def _service(module: str) -> object:
    return importlib.import_module(module).Service()


def _answer(module: str, request: ipc.Request) -> bytes:
    watchdog.is_tracing, watchdog.skips_monitoring = request.is_tracing, request.skips_monitoring
    watchdog.crashed_calls = request.crashed_calls
    try:
        method = getattr(_service(module), request.method)
        return ipc.pack(ipc.Reply(method(*request.arguments, **request.keywords)))
    except (DeviceError, Unavailable) as error:
        return ipc.pack(ipc.Reply(error=error))
    except Exception as error:
        import traceback

        summary = f"{type(error).__name__}: {error}"
        return ipc.pack(ipc.Reply(error=InternalError(summary, traceback.format_exc())))


def serve(module: str, requests: int, events: int) -> None:
    """Serve the class `Service` of this module until the supervisor closes `requests`."""
    for descriptor in (requests, events):
        os.set_inheritable(descriptor, False)
    watchdog.events, watchdog.wakeup = events, requests
    watchdog.send(ipc.pack(os.getpid()))
    gc.freeze()  # so that a collection does not copy every page shared with the fork server
    gc.enable()
    buffer = bytearray()
    while chunk := os.read(requests, 1 << 16):
        buffer += chunk
        for request in ipc.unpack(buffer):
            watchdog.send(_answer(module, request))
