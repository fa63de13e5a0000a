"""Copies within an NPU, to pinned host memory, and from another NPU."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from preflight.backends.ascend._ffi import ffi
from preflight.backends.ascend.acl import Acl
from preflight.backends.copies import Copies, host_memory
from preflight.backends.protocol import Array, Tensor
from preflight.errors import Unavailable


def pointer(tensor: Tensor) -> Any:
    return ffi.cast("void *", tensor.address)


class AscendCopies(Copies):
    context: Any = None

    def __init__(self, acl: Acl, user_id: int) -> None:
        self._acl = acl
        self._user_id = user_id

    def copy(self, to: Any, source: Any, nbytes: int, way: str) -> None:
        kind = ffi.integer_const(f"ACL_MEMCPY_{way}")
        self._acl.call("aclrtMemcpy", to, nbytes, source, nbytes, kind)

    def within(self, to: Tensor, source: Tensor, times: int) -> None:
        for _ in range(times):
            self.copy(pointer(to), pointer(source), to.nbytes, "DEVICE_TO_DEVICE")

    @contextlib.contextmanager
    def pinned(self, words: int) -> Iterator[Array]:
        with host_memory():
            address = self._acl.get("void *", "aclrtMallocHost", 8 * words)
        yield np.frombuffer(ffi.buffer(address, 8 * words), np.uint64)
        self._acl.call("aclrtFreeHost", address)

    def from_peer(self, to: Tensor, peer: Copies, source: Tensor) -> bool:
        assert isinstance(peer, AscendCopies)
        if not self._acl.get("int32_t", "aclrtDeviceCanAccessPeer", self._user_id, peer._user_id):
            raise Unavailable("these NPUs have no path between them")

        def at_both_ends(call: str, *flags: int) -> None:  # access is one-way
            for near, far in ((peer, self), (self, peer)):
                self._acl.call("aclrtSetCurrentContext", near.context)
                self._acl.call(call, far._user_id, *flags)

        at_both_ends("aclrtDeviceEnablePeerAccess", 0)
        self.within(to, source, 1)
        at_both_ends("aclrtDeviceDisablePeerAccess")
        return True
