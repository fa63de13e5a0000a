"""Copies within an NPU, to pinned host memory, and from another NPU."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from preflight.backends.ascend._ffi import ffi
from preflight.backends.ascend.acl import Acl
from preflight.backends.base.copies import Copies, limited_pool
from preflight.backends.base.protocol import Array, Tensor
from preflight.core.errors import DeviceError, Unavailable

_FEATURE_NOT_SUPPORTED = 207000


def pointer(tensor: Tensor) -> Any:
    return ffi.cast("void *", tensor.address)


class AscendCopies(Copies):
    """The copy operations of one NPU."""

    context: Any = None
    stream: Any = None

    def __init__(self, acl: Acl, user_id: int) -> None:
        self._acl = acl
        self._user_id = user_id
        self._events: list[Any] = []

    def copy(self, to: Any, source: Any, nbytes: int, direction: str) -> None:
        kind = ffi.integer_const(f"ACL_MEMCPY_{direction}")
        self._acl.call("aclrtMemcpy", to, nbytes, source, nbytes, kind)

    def _queue(self, to: Any, source: Any, nbytes: int, direction: str) -> None:
        kind = ffi.integer_const(f"ACL_MEMCPY_{direction}")
        self._acl.call("aclrtMemcpyAsync", to, nbytes, source, nbytes, kind, self.stream)

    def within(self, to: Tensor, source: Tensor, times: int) -> None:
        for _ in range(times):
            self._queue(pointer(to), pointer(source), to.nbytes, "DEVICE_TO_DEVICE")

    def to_host(self, to: Array, source: Tensor) -> None:
        self._queue(ffi.from_buffer(to), pointer(source), source.nbytes, "DEVICE_TO_HOST")

    def from_host(self, to: Tensor, source: Array) -> None:
        self._queue(pointer(to), ffi.from_buffer(source), to.nbytes, "HOST_TO_DEVICE")

    @contextlib.contextmanager
    def pinned(self, words: int) -> Iterator[Array]:
        with limited_pool():
            address = self._acl.get("void *", "aclrtMallocHost", 8 * words)
        yield np.frombuffer(ffi.buffer(address, 8 * words), np.uint64)
        self._acl.call("aclrtFreeHost", address)

    def peer_allocator(self, nbytes: int) -> int:
        with limited_pool():
            return self._acl.malloc(nbytes, "HUGE_FIRST_P2P")

    def _can_reach(self, peer: AscendCopies) -> bool:
        ends = (self._user_id, peer._user_id)
        try:
            return bool(self._acl.get("int32_t", "aclrtDeviceCanAccessPeer", *ends))
        except DeviceError as error:
            if error.code == _FEATURE_NOT_SUPPORTED:  # the chip has no peer access
                return False
            raise

    @contextlib.contextmanager
    def peer_access(self, peer: Copies) -> Iterator[bool]:
        assert isinstance(peer, AscendCopies)
        if not self._can_reach(peer):
            raise Unavailable("these NPUs have no path between them")

        def at_both_ends(call: str, *flags: int) -> None:  # access is one-way
            for near, far in ((peer, self), (self, peer)):
                self._acl.call("aclrtSetCurrentContext", near.context)
                self._acl.call(call, far._user_id, *flags)

        at_both_ends("aclrtDeviceEnablePeerAccess", 0)
        yield True
        at_both_ends("aclrtDeviceDisablePeerAccess")

    def start_timed(self, work: Callable[[], None]) -> Callable[[], float]:
        while len(self._events) < 2:
            self._events.append(self._acl.get("aclrtEvent", "aclrtCreateEvent"))
        start, end = self._events
        self._acl.call("aclrtRecordEvent", start, self.stream)
        work()
        self._acl.call("aclrtRecordEvent", end, self.stream)
        return self._seconds

    def _seconds(self) -> float:
        self._acl.call("aclrtSynchronizeStream", self.stream)
        return float(self._acl.get("float", "aclrtEventElapsedTime", *self._events)) / 1000

    def release(self) -> None:
        while self._events:
            self._acl.call("aclrtDestroyEvent", self._events.pop())

    def from_peer(self, to: Tensor, peer: Copies, source: Tensor) -> None:
        # The blocking copy would go through the host, and not over the link.
        self._queue(pointer(to), pointer(source), to.nbytes, "DEVICE_TO_DEVICE")
