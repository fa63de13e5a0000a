"""A GPU's memory usage and processes, from NVML. No context is needed."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from typing import Any

import pynvml

from preflight.backends.base.sensors import optional
from preflight.backends.base.types import Holder
from preflight.backends.cuda import nvml
from preflight.core.errors import Unavailable
from preflight.host import procfs

# Graphics processes that hold more than this, alone or together, are a job and not a desktop.
_MAX_PROGRAM_BYTES, _MAX_DESKTOP_BYTES = 2 << 30, 4 << 30
_MAX_COMPOSITOR_BYTES = 512 << 20  # for a desktop program that is listed as computing too
_MAX_IDLE_SERVER_BYTES = 100 << 20
_MPS_SERVER = "nvidia-cuda-mps"  # the kernel truncates process names to this length


def _is_idle_mps_server(holder: Holder) -> bool:
    if holder.held_bytes is None or holder.held_bytes > _MAX_IDLE_SERVER_BYTES:
        return False
    name = optional(nvml.call, "nvmlSystemGetProcessName", holder.pid)
    return _MPS_SERVER in (name or procfs.read(f"/proc/{holder.pid}/comm"))


class Telemetry:
    """NVML's view of one GPU or MIG instance."""

    def __init__(self, uuid: str, pci: str | None) -> None:
        self._uuid = uuid
        self._pci = pci

    @functools.cached_property
    def _handles(self) -> tuple[Any, Any]:
        return nvml.find(self._uuid, self._pci)

    @property
    def _handle(self) -> Any:
        if self._handles[0] is None:  # the whole GPU's figures do not apply to one instance
            raise Unavailable("NVML does not list this MIG instance")
        return self._handles[0]

    @property
    def board(self) -> Any:
        """The handle of the physical GPU. Errors, links and temperature are read from it."""
        return self._handles[1]

    def memory(self) -> tuple[int, int, int]:
        """Return (free, total, reserved by the driver), in bytes."""
        handle = self._handle
        try:
            info = nvml.call("nvmlDeviceGetMemoryInfo", handle, pynvml.nvmlMemory_v2)
        except Unavailable:
            info = nvml.call("nvmlDeviceGetMemoryInfo", handle)
        if not info.total:
            raise Unavailable("NVML reports no memory")
        return info.free, info.total, getattr(info, "reserved", 0)

    def instance_id(self) -> int:
        """Return the id of the MIG GPU instance."""
        return int(nvml.call("nvmlDeviceGetGpuInstanceId", self._handle))

    def numa_node(self) -> int:
        """Return the NUMA node of the GPU's own memory, as on GH200 and GB200."""
        return nvml.fill("nvmlDeviceGetNumaNodeId", self.board, ctypes.c_uint()).value

    def processes(self, kind: str) -> list[Holder]:
        """List the processes of one kind: `Compute`, `MPSCompute` or `Graphics`."""
        name = f"nvmlDeviceGet{kind}RunningProcesses"
        listed = nvml.first((f"{name}_v3", f"{name}_v2"), self._handle)
        return [Holder(process.pid, process.usedGpuMemory) for process in listed]

    def holders(self) -> tuple[Holder, ...] | None:
        """List all processes on the GPU, and mark desktop programs and idle MPS servers."""
        try:
            computing = self.processes("Compute")
        except Unavailable:
            return None
        graphics = optional(self.processes, "Graphics") or []
        sizes = {holder.pid: holder.held_bytes or 0 for holder in graphics}
        desktop = {pid for pid, size in sizes.items() if size <= _MAX_PROGRAM_BYTES}
        if sum(sizes[pid] for pid in desktop) > _MAX_DESKTOP_BYTES:
            desktop.clear()
        found = [holder._replace(background=holder.pid in desktop) for holder in graphics]
        for holder in computing:
            is_compositor = holder.pid in desktop and sizes[holder.pid] <= _MAX_COMPOSITOR_BYTES
            found.append(holder._replace(background=is_compositor or _is_idle_mps_server(holder)))
        if computing:
            with contextlib.suppress(Unavailable):
                found += self.processes("MPSCompute")
        # A process with both graphics and compute work is listed twice. Keep the later entry.
        return tuple({holder.pid: holder for holder in found}.values())
