"""Calls into NVML, and finds a CUDA device there."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import pynvml

from preflight.backends.codes import Refused
from preflight.backends.cuda import errors
from preflight.errors import Unavailable
from preflight.process.calls import calling


def call(name: str, *arguments: object) -> Any:
    """Raises `DeviceError` for a lost GPU, which must not pass for a missing reading."""
    try:
        function = getattr(pynvml, name, None)
        if function is None:
            raise Refused(errors.NVML, name, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
        with calling(name, slow=name == "nvmlInit"):
            return function(*arguments)
    except pynvml.NVMLError as error:
        refused = Refused(errors.NVML, name, error.value)
        raise (refused.error if refused.error.cause == "device-lost" else refused) from None


def first(names: tuple[str, ...], *arguments: object) -> Any:
    """The answer of the first of these that the driver knows. List the newest first."""
    for name in names[:-1]:
        with contextlib.suppress(Unavailable):
            return call(name, *arguments)
    return call(names[-1], *arguments)


@functools.cache
def start() -> Refused | None:
    """Returns why NVML cannot be used, if it cannot."""
    try:
        call("nvmlInit")
    except Refused as refused:
        return refused
    return None


def find(uuid: str, pci: str | None) -> tuple[Any, Any]:
    """Handles of (the device, its board), which differ for a MIG instance.

    The first is None for an instance that NVML does not list. NVML's order is not CUDA's, so
    an index is of no use.
    """
    if refused := start():
        raise refused
    with contextlib.suppress(Unavailable):
        return (call("nvmlDeviceGetHandleByUUID", f"GPU-{uuid}"),) * 2
    with contextlib.suppress(Unavailable):
        instance = call("nvmlDeviceGetHandleByUUID", f"MIG-{uuid}")
        return instance, call("nvmlDeviceGetDeviceHandleFromMigDeviceHandle", instance)
    board = call("nvmlDeviceGetHandleByPciBusId", pci or "")
    with contextlib.suppress(Unavailable):
        if call("nvmlDeviceGetMigMode", board)[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
            return None, board
    return board, board
