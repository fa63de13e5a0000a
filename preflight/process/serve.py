"""A worker's main loop: run each request on the agent, and reply."""

from __future__ import annotations

import functools
import gc
import importlib
import os
import traceback
from typing import Any

from preflight.errors import DeviceError, InternalError, Unavailable
from preflight.process import calls, wire

AGENT = "preflight.agent"


@functools.cache
def _agent() -> Any:
    return importlib.import_module(AGENT).Agent()


def _answer(method: str, arguments: tuple[Any, ...]) -> bytes:
    try:
        return wire.pack(wire.Reply(getattr(_agent(), method)(*arguments)))
    except (DeviceError, Unavailable) as error:
        return wire.pack(wire.Reply(error=error))
    except Exception as error:
        summary = f"{type(error).__name__}: {error}"
        return wire.pack(wire.Reply(error=InternalError(summary, traceback.format_exc())))


def serve(requests: int, events: int) -> None:
    for descriptor in (requests, events):
        os.set_inheritable(descriptor, False)
    calls.connect(events)
    gc.freeze()  # so that a collection does not copy every page shared with the helper
    gc.enable()
    buffer = bytearray()
    while chunk := os.read(requests, 1 << 16):
        buffer += chunk
        for method, arguments in wire.unpack(buffer):
            calls.send(_answer(method, arguments))
