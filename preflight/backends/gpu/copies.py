"""Copies within a GPU, to pinned host memory, and from another GPU."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from preflight.backends.base.copies import Copies, limited_pool
from preflight.backends.base.pattern import MemoryErrors, Pattern
from preflight.backends.base.protocol import Array, Device, Tensor, allocating
from preflight.backends.gpu.device import GpuDevice
from preflight.backends.gpu.driver import Clock
from preflight.core.errors import DeviceError

_NO_ACCESS = (217, 711)  # unsupported after all, or too many peers


class GpuCopies(Copies):
    """The copy operations of one GPU."""

    context: Any = None  # what stands for this GPU in a call between two GPUs
    kernels_read_peers = True

    def __init__(self, device: GpuDevice, handle: int) -> None:
        self._device = device
        self._driver, self._calls, self._ffi = device.driver, device.driver.calls, device.driver.ffi
        self._handle = handle

    @functools.cached_property
    def _clock(self) -> Clock:
        return Clock(self._driver)

    def _at(self, tensor: Tensor) -> Any:
        return self._driver.address(tensor.address)

    def start_timed(self, work: Callable[[], None]) -> Callable[[], float]:
        return self._clock.start(self._ffi.NULL, work)

    def within(self, to: Tensor, source: Tensor, times: int) -> None:
        for _ in range(times):
            self._driver.call(self._calls.copy, self._at(to), self._at(source), to.nbytes)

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
            flags = self._driver.pinned_flags
            address = self._driver.get(self._calls.alloc_pinned, 8 * words, *flags)
        yield np.frombuffer(self._ffi.buffer(address, 8 * words), np.uint64)
        self._driver.call(self._calls.free_pinned, address)

    def to_host(self, to: Array, source: Tensor) -> None:
        ends = (self._ffi.from_buffer(to), self._at(source))
        self._driver.call(self._calls.queue_download, *ends, source.nbytes, self._ffi.NULL)

    def from_host(self, to: Tensor, source: Array) -> None:
        ends = (self._at(to), self._ffi.from_buffer(source))
        self._driver.call(self._calls.queue_upload, *ends, to.nbytes, self._ffi.NULL)

    def _enable_access(self, peer: GpuCopies) -> bool:
        if not self._driver.get(self._calls.can_access_peer, self._handle, peer._handle):
            return False
        try:
            self._driver.call(self._calls.enable_peer, peer.context, 0)
        except DeviceError as error:
            if error.code in _NO_ACCESS:
                return False
            raise
        return True

    @contextlib.contextmanager
    def peer_access(self, peer: Copies) -> Iterator[bool]:
        """Without peer access a copy goes through the host, as a job's does."""
        assert isinstance(peer, GpuCopies)
        is_direct = self._enable_access(peer)
        yield is_direct
        if is_direct:
            self._driver.call(self._calls.disable_peer, peer.context)

    def from_peer(self, to: Tensor, peer: Copies, source: Tensor) -> None:
        assert isinstance(peer, GpuCopies)
        ends = (self._at(to), self.context, self._at(source), peer.context)
        self._driver.call(self._calls.copy_peer, *ends, to.nbytes)
