"""Copies within a GPU, to pinned host memory, and from another GPU."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from preflight.backends.base.copies import Copies, limited_pool
from preflight.backends.base.kernels import KernelDevice
from preflight.backends.base.pattern import MemoryErrors, Pattern
from preflight.backends.base.protocol import Array, Device, Tensor, allocating
from preflight.backends.cuda._ffi import ffi
from preflight.backends.cuda.driver import Clock, Cuda
from preflight.core.errors import DeviceError

_NO_ACCESS = (217, 711)  # unsupported after all, or too many peers


class CudaCopies(Copies):
    """The copy operations of one GPU."""

    context: Any = None
    kernels_read_peers = True

    def __init__(self, device: KernelDevice, cuda: Cuda, handle: int) -> None:
        self._device = device
        self._cuda = cuda
        self._handle = handle

    def rated(self) -> float | None:
        # Some integrated GPUs report a transfer rate where the others report a clock.
        if self._cuda.attribute("INTEGRATED", self._handle):
            return None
        with contextlib.suppress(DeviceError):  # the clock's attribute is deprecated
            kilohertz = self._cuda.attribute("MEMORY_CLOCK_RATE", self._handle)
            bits = self._cuda.attribute("GLOBAL_MEMORY_BUS_WIDTH", self._handle)
            return 2 * 1000 * kilohertz * bits / 8 or None  # two transfers a cycle
        return None

    @functools.cached_property
    def _clock(self) -> Clock:
        return Clock(self._cuda)

    def start_timed(self, work: Callable[[], None]) -> Callable[[], float]:
        return self._clock.start(ffi.NULL, work)

    def within(self, to: Tensor, source: Tensor, times: int) -> None:
        for _ in range(times):
            self._cuda.call("cuMemcpyDtoD_v2", to.address, source.address, to.nbytes)

    def by_kernel(self, tensor: Tensor, held: Pattern, times: int) -> tuple[float, MemoryErrors]:
        with allocating(cast(Device, self._device)) as arena:
            tallies = self._device.tallies(arena)

            def queue(passes: int) -> None:
                for _ in range(passes):
                    self._device.queue_memory_test([tensor], held, held, tallies)

            queue(1)  # so that the GPU is not waiting for the host when its clock starts
            return self.timed(lambda: queue(times)), tallies.errors()

    @contextlib.contextmanager
    def pinned(self, words: int) -> Iterator[Array]:
        with limited_pool():
            address = self._cuda.get("void *", "cuMemAllocHost_v2", 8 * words)
        yield np.frombuffer(ffi.buffer(address, 8 * words), np.uint64)
        self._cuda.call("cuMemFreeHost", address)

    def to_host(self, to: Array, source: Tensor) -> None:
        ends = (ffi.from_buffer(to), source.address)
        self._cuda.call("cuMemcpyDtoHAsync_v2", *ends, source.nbytes, ffi.NULL)

    def from_host(self, to: Tensor, source: Array) -> None:
        ends = (to.address, ffi.from_buffer(source))
        self._cuda.call("cuMemcpyHtoDAsync_v2", *ends, to.nbytes, ffi.NULL)

    def _enable_access(self, peer: CudaCopies) -> bool:
        if not self._cuda.get("int", "cuDeviceCanAccessPeer", self._handle, peer._handle):
            return False
        try:
            self._cuda.call("cuCtxEnablePeerAccess", peer.context, 0)
        except DeviceError as error:
            if error.code in _NO_ACCESS:
                return False
            raise
        return True

    @contextlib.contextmanager
    def peer_access(self, peer: Copies) -> Iterator[bool]:
        """Without peer access a copy goes through the host, as a job's does."""
        assert isinstance(peer, CudaCopies)
        is_direct = self._enable_access(peer)
        yield is_direct
        if is_direct:
            self._cuda.call("cuCtxDisablePeerAccess", peer.context)

    def has_own_link(self, peer: Copies) -> bool:
        """Only NVLink carries atomic operations."""
        assert isinstance(peer, CudaCopies)
        atomics = ffi.integer_const("CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED")
        ends = (self._handle, peer._handle)
        return bool(self._cuda.get("int", "cuDeviceGetP2PAttribute", atomics, *ends))

    def from_peer(self, to: Tensor, peer: Copies, source: Tensor) -> None:
        assert isinstance(peer, CudaCopies)
        ends = (to.address, self.context, source.address, peer.context)
        self._cuda.call("cuMemcpyPeer", *ends, to.nbytes)
