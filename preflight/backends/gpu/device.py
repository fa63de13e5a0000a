"""The memory and the kernel launches of one GPU."""

from __future__ import annotations

import abc
import functools
from typing import TYPE_CHECKING, Any

from preflight.backends.base.kernels import KernelDevice
from preflight.backends.base.protocol import Array, Tensor
from preflight.backends.gpu.driver import GpuDriver
from preflight.backends.gpu.kernels import BLOCK, Kernels

if TYPE_CHECKING:
    from preflight.backends.gpu.gemm import GpuGemm

CONTEXT_BYTES = 1 << 30  # generous: CUDA's contexts have been seen to take 120 to 550 MB
_MEMORY_TEST_BLOCKS_PER_UNIT = 12  # fills every unit evenly, whether 2, 3, 4 or 6 blocks fit


class GpuDevice(KernelDevice):
    """A GPU that runs our kernels. A subclass adds the context and the telemetry."""

    def __init__(self, driver: GpuDriver, kernels: Kernels) -> None:
        super().__init__(driver.ffi)
        self.driver = driver
        self.kernels = kernels
        self.is_open = False

    @abc.abstractmethod
    def _new_gemm(self) -> GpuGemm: ...

    @functools.cached_property
    def products(self) -> GpuGemm:
        return self._new_gemm()

    def close(self) -> None:
        if "products" in vars(self):
            vars(self).pop("products").close()
        self.is_open = False

    def lanes(self) -> int:
        return self.units.count() * _MEMORY_TEST_BLOCKS_PER_UNIT * BLOCK

    def _context_memory(self) -> tuple[int, int]:
        """Return the free and the total bytes. This needs a context."""
        free, total = self._ffi.new("size_t *"), self._ffi.new("size_t *")
        self.driver.call(self.driver.calls.memory_info, free, total)
        return free[0], total[0]

    def alloc(self, nbytes: int) -> int:
        return int(self._ffi.cast("uintptr_t", self.driver.get(self.driver.calls.alloc, nbytes)))

    def free(self, address: int) -> None:
        self.driver.call(self.driver.calls.free, self.driver.address(address))

    def upload(self, to: Tensor, source: Array) -> None:
        ends = (self.driver.address(to.address), self._ffi.from_buffer(source))
        self.driver.call(self.driver.calls.upload, *ends, to.nbytes)

    def download(self, source: Tensor, to: Array) -> None:
        ends = (self._ffi.from_buffer(to), self.driver.address(source.address))
        self.driver.call(self.driver.calls.download, *ends, source.nbytes)

    def _launch(self, kernel: str, args: Any) -> None:
        self._enqueue(kernel, args)
        self.wait()

    def wait(self) -> None:
        self.driver.synchronize()

    def _enqueue(self, kernel: str, args: Any) -> None:
        self.kernels.enqueue(kernel, args)
