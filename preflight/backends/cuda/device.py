"""One GPU, in its primary context."""

from __future__ import annotations

import contextlib
import functools
from typing import TYPE_CHECKING, Any

from preflight.backends.base import occupancy
from preflight.backends.base.protocol import Distribution, Tensor
from preflight.backends.base.sensors import optional
from preflight.backends.base.types import Identity, Occupancy
from preflight.backends.cuda import events
from preflight.backends.cuda._ffi import ffi
from preflight.backends.cuda.copies import CudaCopies
from preflight.backends.cuda.curand import Curand
from preflight.backends.cuda.driver import Cuda
from preflight.backends.cuda.installation import mps_is_running
from preflight.backends.cuda.kernels import Multiprocessors, PtxKernels
from preflight.backends.cuda.sensors import NvidiaSensors
from preflight.backends.cuda.telemetry import Telemetry
from preflight.backends.gpu.device import CONTEXT_BYTES, GpuDevice
from preflight.core.errors import ContextNeeded, DeviceError, Unavailable
from preflight.host import cgroup, processes

if TYPE_CHECKING:
    from preflight.backends.cuda.gemm import CudaGemm

_DEVICE_UNAVAILABLE, _UNKNOWN = 46, 999


class CudaDevice(GpuDevice):
    """An NVIDIA GPU, used through the CUDA driver API and NVML."""

    def __init__(self, cuda: Cuda, handle: int, identity: Identity) -> None:
        super().__init__(cuda, PtxKernels(cuda, handle))
        self._cuda = cuda
        self._handle = handle
        self.name = identity.name
        self._telemetry = Telemetry(cuda.uuid(handle), identity.pci)
        self.sensors = NvidiaSensors(self._telemetry, identity.pci, self)
        self.units = Multiprocessors(self, cuda, handle)
        self.copies = self._copies = CudaCopies(self, handle)

    def _new_gemm(self) -> CudaGemm:
        from preflight.backends.cuda.gemm import CudaGemm

        return CudaGemm(self, self.name, self.chip())

    def cache_bytes(self) -> int:
        return self._cuda.attribute("L2_CACHE_SIZE", self._handle)

    def chip(self) -> int:
        return self._cuda.chip(self._handle)

    def unreachable_peers(self) -> list[str]:
        """Return the UUIDs of the other visible GPUs, if this one has peer access to none."""
        count = self._cuda.get("cuDeviceGetCount")
        handles = (self._cuda.get("cuDeviceGet", ordinal) for ordinal in range(count))
        found = []
        for other in (handle for handle in handles if handle != self._handle):
            if self._cuda.get("cuDeviceCanAccessPeer", self._handle, other):
                return []
            found.append(self._cuda.uuid(other))
        return found

    def compute_mode(self) -> int:
        return self._cuda.attribute("COMPUTE_MODE", self._handle)

    def is_integrated(self) -> bool:
        return bool(self._cuda.attribute("INTEGRATED", self._handle))

    def _in_mode(self, mode: str) -> bool:
        return bool(self.compute_mode() == ffi.integer_const(f"CU_COMPUTEMODE_{mode}"))

    def occupancy(self) -> Occupancy:
        system_memory = self.is_integrated()
        free, total, idle, source = self._memory(system_memory)
        holders = self._telemetry.holders()
        exclusive = (
            holders is not None
            and self._in_mode("EXCLUSIVE_PROCESS")
            and bool(self._telemetry.processes("Compute"))
            and not mps_is_running()
        )
        now = Occupancy(free, total, source, idle, holders, "/dev/nvidia", system_memory, exclusive)
        # Our own context is a holder too, under another pid if this is a container.
        has_no_holder = (
            holders is not None and sum(not h.background for h in holders) <= self.is_open
        )
        if source == "NVML" and has_no_holder and (node := self._numa_node()) is not None:
            return self._with_kernel_caches_free(now, node)
        return now

    def _numa_node(self) -> int | None:
        node = optional(self._telemetry.numa_node)
        with contextlib.suppress(DeviceError):  # before R550, only CUDA reports the node
            if node is None and self._cuda.attribute("NUMA_CONFIG", self._handle):
                return self._cuda.attribute("NUMA_ID", self._handle)
        return node

    def _with_kernel_caches_free(self, now: Occupancy, node: int) -> Occupancy:
        """Correct the figures of a GPU whose memory Linux manages as a NUMA node.

        NVML counts as used both the page cache and the pages that ended jobs gave back.
        """
        free = min(now.free + cgroup.reclaimable_memory(node), now.total - now.idle_bytes)
        if self.is_open:
            free = max(free, self._context_memory()[0])
        idle = now.idle_bytes + CONTEXT_BYTES
        if not processes.in_container():  # then the empty list of holders is complete
            idle = now.total - free
        return now._replace(free=free, idle_bytes=idle, provisional=not self.is_open)

    def _memory(self, system_memory: bool) -> tuple[int, int, int, str]:
        """Return (free, total, used when idle) in bytes, and the source of the figures."""
        if system_memory:  # the driver would count the page cache as used
            return (*cgroup.memory(), 0, "the host")
        try:
            return (*self._telemetry.memory(), "NVML")
        except Unavailable as reason:
            if not self.is_open:
                raise ContextNeeded(str(reason)) from None
        return (*self._context_memory(), CONTEXT_BYTES, "the CUDA driver")

    def _explain_unavailable(self, error: DeviceError) -> None:
        """Find the cause of error 46, "busy or unavailable", which a broken GPU gives too."""
        now = optional(self.occupancy)
        is_held = now is not None and bool(occupancy.in_use(now))
        if self._in_mode("EXCLUSIVE_PROCESS") and (is_held or now is None):
            error.text = (
                "the GPU allows only one process at a time, and another process is using it"
            )
        elif not is_held and optional(events.reset_is_required):
            error.cause = "device-lost"
            error.text = "the kernel log says that a reset is required (NV_ERR_RESET_REQUIRED)"
        elif not is_held:
            error.cause, error.text = "init-failed", "no other process is using the GPU"

    def _retain(self) -> Any:
        try:
            return self._cuda.get("cuDevicePrimaryCtxRetain", self._handle)
        except DeviceError as error:
            if error.code in (_DEVICE_UNAVAILABLE, _UNKNOWN) and self._in_mode("PROHIBITED"):
                error.cause, error.text = "no-permission", "the GPU's compute mode is Prohibited"
                error.fix = "Ask an administrator to run: nvidia-smi --compute-mode=DEFAULT"
            elif error.code == _DEVICE_UNAVAILABLE:
                self._explain_unavailable(error)
            raise

    def start_opening(self) -> None:
        context = ffi.new("CUcontext *")
        if self._cuda.library.handle.cuDevicePrimaryCtxRetain(context, self._handle) == 0:
            self._copies.context = context[0]

    def open(self) -> None:
        if self._copies.context is None:
            self._copies.context = self._retain()
        self._cuda.call("cuCtxSetCurrent", self._copies.context)
        self.is_open = True

    def close(self) -> None:
        super().close()
        self._copies.context = None
        self._cuda.call("cuDevicePrimaryCtxRelease_v2", self._handle)

    @functools.cached_property
    def _curand(self) -> Curand:
        return Curand(self._cuda, self._handle)

    def fill_random(self, distribution: Distribution, out: Tensor, seed: int) -> str:
        self._curand.fill(distribution, out, seed)
        return self._curand.library.path
