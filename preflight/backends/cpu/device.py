"""The CPU's operations: host memory, and the native kernels on a pool of pinned threads."""

from __future__ import annotations

import contextlib
import functools
import mmap
from typing import TYPE_CHECKING, Any

import numpy as np

from preflight.backends.base.copies import Copies
from preflight.backends.base.kernels import KernelDevice, KernelUnits
from preflight.backends.base.protocol import Array, Distribution, Tensor
from preflight.backends.base.types import Occupancy
from preflight.backends.base.units import UnitResults
from preflight.backends.cpu._ffi import ffi
from preflight.core.errors import DeviceError, Unavailable
from preflight.host import cgroup
from preflight.process import linux
from preflight.process.watchdog import guard

if TYPE_CHECKING:
    from preflight.backends.base.gemm import Format, Products

_STRIPES_PER_CORE = 64  # each stripe reports only its first bad word
_MIN_MAPPED_BYTES = 1 << 20  # a smaller block reuses the heap, since fresh pages are slow


class _Cores(KernelUnits):
    noun = "core"
    left_out = ("registers",)
    pinned = 1

    def count(self) -> int:
        return self.pinned

    def multiply(self, form: Format, a: Array, b: Array, repeats: int) -> UnitResults:
        if form == "tf32":
            raise Unavailable("a CPU has no tf32")
        return super().multiply(form, a, b, repeats)


class _Copies(Copies):
    def __init__(self, device: KernelDevice) -> None:
        self._device = device

    def within(self, to: Tensor, source: Tensor, times: int) -> None:
        for _ in range(times):
            self._device.run("copy", to, source, count=self._device.lanes(), words=to.size)


class CpuDevice(KernelDevice):
    """The host's cores and memory, as a device."""

    striped = True

    def __init__(self, library: Any, path: str) -> None:
        super().__init__(ffi)
        self._library = library
        self._path = path
        self._maps: dict[int, mmap.mmap | Array] = {}
        self._core_count = cgroup.cores()
        self.units = self._cores = _Cores(self)
        self.copies = _Copies(self)

    @functools.cached_property
    def products(self) -> Products:
        from preflight.backends.cpu.gemm import BlasGemm

        return BlasGemm(self, self._core_count)

    def lanes(self) -> int:
        return _STRIPES_PER_CORE * self._core_count

    def occupancy(self) -> Occupancy:
        return Occupancy(*cgroup.memory(), "the host", holders=(), system_memory=True)

    def open(self) -> None:
        with guard("pf_start", on_device=False):
            self._cores.pinned = max(self._library.pf_start(0, self._core_count), 1)

    def close(self) -> None:
        for address in list(self._maps):
            self.free(address)

    def alloc(self, nbytes: int) -> int:
        if nbytes < _MIN_MAPPED_BYTES:
            block = np.empty(nbytes, np.uint8)
            address = int(ffi.cast("uintptr_t", ffi.from_buffer(block)))
            self._maps[address] = block
            return address
        try:
            pages = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE)
        except OSError as error:
            raise DeviceError(
                "mmap", "out-of-memory", str(error.strerror), code=error.errno
            ) from None
        with contextlib.suppress(OSError):  # far fewer page faults, where the kernel allows it
            pages.madvise(linux.MADV_HUGEPAGE)
        with ffi.from_buffer(pages) as view:
            address = int(ffi.cast("uintptr_t", view))
        self._maps[address] = pages
        return address

    def free(self, address: int) -> None:
        if isinstance(pages := self._maps.pop(address), mmap.mmap):
            pages.close()

    def upload(self, to: Tensor, source: Array) -> None:
        ffi.memmove(ffi.cast("void *", to.address), source, to.nbytes)

    def download(self, source: Tensor, to: Array) -> None:
        ffi.memmove(to, ffi.cast("void *", source.address), source.nbytes)

    def fill_random(self, distribution: Distribution, out: Tensor, seed: int) -> str:
        self.run(distribution, out, count=out.size // 4, seed=seed)
        return self._path

    def _launch(self, kernel: str, args: Any) -> None:
        # Other processes always share the CPU, so a stall here is never reported as a device hang.
        with guard(kernel, slow=kernel == "pf_sweep", on_device=False):
            missing = self._library.pf_launch(kernel.encode(), args)
        if missing:
            message = f"{self._path} lacks this kernel, so it is from another release"
            raise DeviceError(kernel, "library-missing", message, fix="Reinstall preflight.")
