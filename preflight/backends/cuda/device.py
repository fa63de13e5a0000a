"""One GPU, in its primary context."""

from __future__ import annotations

import functools
import os
from typing import Any

from preflight.backends.cuda._ffi import ffi
from preflight.backends.cuda.copies import CudaCopies
from preflight.backends.cuda.curand import Curand
from preflight.backends.cuda.driver import Cuda
from preflight.backends.cuda.launch import BLOCK, Kernels
from preflight.backends.cuda.sensors import NvidiaSensors
from preflight.backends.cuda.telemetry import Telemetry
from preflight.backends.facts import Identity, Occupancy
from preflight.backends.kernels import KernelDevice, KernelUnits
from preflight.backends.protocol import Array, Distribution, Tensor
from preflight.errors import ContextNeeded, DeviceError, Unavailable
from preflight.host import limits

_SWEEP_BLOCKS_AN_SM = 12  # whole waves, whether 2, 3, 4 or 6 fit at once
_CONTEXT_BYTES = 1 << 30  # generous: contexts have been seen to take 120 to 550 MB


def _mps_is_running() -> bool:
    """Its server holds an exclusive GPU on behalf of any number of clients."""
    return os.path.exists(os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps") + "/control")


class _Multiprocessors(KernelUnits):
    noun = "SM"
    blocks_a_unit = 4  # nothing promises where blocks land

    def __init__(self, device: CudaDevice) -> None:
        super().__init__(device)
        self._gpu = device

    def count(self) -> int:
        return self._gpu.multiprocessors


class CudaDevice(KernelDevice):
    def __init__(self, cuda: Cuda, handle: int, identity: Identity) -> None:
        super().__init__(ffi)
        self._cuda = cuda
        self._handle = handle
        self._telemetry = Telemetry(cuda.uuid(handle), identity.pci)
        self.sensors = NvidiaSensors(self._telemetry, identity.pci, self._mode)
        self._is_open = False
        self._kernels = Kernels(cuda, handle)
        self.units = _Multiprocessors(self)
        self.copies = self._copies = CudaCopies(cuda, handle)

    @functools.cached_property
    def multiprocessors(self) -> int:
        return self._cuda.attribute("MULTIPROCESSOR_COUNT", self._handle)

    def lanes(self) -> int:
        return self.multiprocessors * _SWEEP_BLOCKS_AN_SM * BLOCK

    def _mode(self) -> int:
        return self._cuda.attribute("COMPUTE_MODE", self._handle)

    def _in_mode(self, mode: str) -> bool:
        return self._mode() == self._cuda.constant(f"CU_COMPUTEMODE_{mode}")

    def occupancy(self) -> Occupancy:
        system_memory = bool(self._cuda.attribute("INTEGRATED", self._handle))
        free, total, idle, source = self._memory(system_memory)
        holders = self._telemetry.holders()
        exclusive = (
            holders is not None
            and self._in_mode("EXCLUSIVE_PROCESS")
            and bool(self._telemetry.processes("Compute"))
            and not _mps_is_running()
        )
        return Occupancy(
            free, total, source, idle, holders, "/dev/nvidia", system_memory, exclusive
        )

    def _memory(self, system_memory: bool) -> tuple[int, int, int, str]:
        if system_memory:  # the driver would count the page cache as used
            return (*limits.memory(), 0, "the host")
        try:
            return (*self._telemetry.memory(), "NVML")
        except Unavailable as reason:
            if not self._is_open:
                raise ContextNeeded(str(reason)) from None
        free, total = ffi.new("size_t *"), ffi.new("size_t *")
        self._cuda.call("cuMemGetInfo_v2", free, total)
        return free[0], total[0], _CONTEXT_BYTES, "the CUDA driver"

    def _retain(self) -> Any:
        try:
            return self._cuda.get("CUcontext", "cuDevicePrimaryCtxRetain", self._handle)
        except DeviceError as error:
            if error.code in (46, 999) and self._in_mode("PROHIBITED"):
                error.cause, error.text = "no-permission", "the GPU's compute mode is Prohibited"
                error.fix = "Have an administrator run: nvidia-smi --compute-mode=DEFAULT"
            elif error.code == 46 and self._in_mode("EXCLUSIVE_PROCESS"):
                error.text = "the GPU admits one process at a time, and has one"
            raise

    def open(self) -> None:
        if not self._is_open:
            self._copies.context = self._retain()
        self._cuda.call("cuCtxSetCurrent", self._copies.context)
        self._is_open = True

    def close(self) -> None:
        self._is_open = False
        self._cuda.call("cuDevicePrimaryCtxRelease_v2", self._handle)

    def alloc(self, nbytes: int) -> int:
        return int(self._cuda.get("CUdeviceptr", "cuMemAlloc_v2", nbytes))

    def free(self, address: int) -> None:
        self._cuda.call("cuMemFree_v2", address)

    def upload(self, to: Tensor, source: Array) -> None:
        self._cuda.call("cuMemcpyHtoD_v2", to.address, ffi.from_buffer(source), to.nbytes)

    def download(self, source: Tensor, to: Array) -> None:
        self._cuda.call("cuMemcpyDtoH_v2", ffi.from_buffer(to), source.address, source.nbytes)

    @functools.cached_property
    def _curand(self) -> Curand:
        return Curand(self._cuda)

    def draw(self, distribution: Distribution, out: Tensor, seed: int) -> str:
        self._curand.draw(distribution, out, seed)
        return self._curand.library.path

    def _launch(self, kernel: str, args: Any) -> None:
        self._kernels.launch(kernel, args)
