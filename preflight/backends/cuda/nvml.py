"""Calls into NVML, and finds a CUDA device there."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import pynvml

from preflight.backends import codes
from preflight.backends.cuda import errors
from preflight.errors import Unavailable
from preflight.process.calls import calling


class Refused(Unavailable):
    """A query that NVML would not answer, as it often will not for a healthy GPU."""

    def __init__(self, name: str, code: int) -> None:
        self.error = codes.translate(errors.NVML, name, code)
        super().__init__(str(self.error))

    def __reduce__(self) -> tuple[Any, ...]:
        return Unavailable, self.args


def call(name: str, *arguments: object) -> Any:
    """Raises `DeviceError` for a lost GPU, which must not pass for a missing reading."""
    try:
        function = getattr(pynvml, name, None)
        if function is None:
            raise Refused(name, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
        with calling(name, slow=name == "nvmlInit"):
            return function(*arguments)
    except pynvml.NVMLError as error:
        refused = Refused(name, error.value)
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


def find(uuid: str, pci: str | None) -> tuple[Any, bool]:
    """(handle, whether it is a MIG instance). NVML's order is not CUDA's, so never by index."""
    if refused := start():
        raise refused
    for prefix in ("GPU", "MIG"):
        with contextlib.suppress(Unavailable):
            return call("nvmlDeviceGetHandleByUUID", f"{prefix}-{uuid}"), prefix == "MIG"
    handle = call("nvmlDeviceGetHandleByPciBusId", pci or "")
    is_split = False
    with contextlib.suppress(Unavailable):
        is_split = call("nvmlDeviceGetMigMode", handle)[0] == pynvml.NVML_DEVICE_MIG_ENABLE
    if is_split:  # the whole GPU's figures say nothing of one instance
        raise Unavailable("NVML does not list this MIG instance")
    return handle, False
