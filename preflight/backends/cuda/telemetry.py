"""Who uses one GPU, as NVML sees it. None of it needs a context."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import pynvml

from preflight.backends.cuda import nvml
from preflight.backends.facts import Holder
from preflight.errors import Unavailable


class Telemetry:
    def __init__(self, uuid: str, pci: str | None) -> None:
        self._uuid = uuid
        self._pci = pci

    @functools.cached_property
    def _handles(self) -> tuple[Any, Any]:
        return nvml.find(self._uuid, self._pci)

    @property
    def _handle(self) -> Any:
        if self._handles[0] is None:  # the whole GPU's figures say nothing of one instance
            raise Unavailable("NVML does not list this MIG instance")
        return self._handles[0]

    @property
    def board(self) -> Any:
        """The physical GPU, which is what has errors, links and a temperature."""
        return self._handles[1]

    def memory(self) -> tuple[int, int, int]:
        """(free, total, reserved by the driver), in bytes."""
        handle = self._handle
        try:
            info = nvml.call("nvmlDeviceGetMemoryInfo", handle, pynvml.nvmlMemory_v2)
        except Unavailable:
            info = nvml.call("nvmlDeviceGetMemoryInfo", handle)
        if not info.total:
            raise Unavailable("NVML reports no memory")
        return info.free, info.total, getattr(info, "reserved", 0)

    def processes(self, kind: str) -> list[Holder]:
        """Of the kind `Compute` or `Graphics`."""
        name = f"nvmlDeviceGet{kind}RunningProcesses"
        listed = nvml.first((f"{name}_v3", f"{name}_v2"), self._handle)
        return [Holder(process.pid, process.usedGpuMemory) for process in listed]

    def holders(self) -> tuple[Holder, ...] | None:
        try:
            found = self.processes("Compute")
        except Unavailable:
            return None
        with contextlib.suppress(Unavailable):
            found = self.processes("Graphics") + found
        return tuple({holder.pid: holder for holder in found}.values())
