"""Copies whose speed or path matters."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from preflight.core.errors import DeviceError, Unavailable

if TYPE_CHECKING:
    from preflight.backends.base.protocol import Array, Tensor


@contextmanager
def limited_pool() -> Iterator[None]:
    """Skip the work if a special kind of memory runs out, which says nothing of the device."""
    try:
        yield
    except DeviceError as error:
        if error.cause == "out-of-memory":
            raise Unavailable(str(error)) from None
        raise


class Copies:
    """A back end overrides what its devices can do."""

    # Allocates memory for copies between devices, if ordinary memory cannot be used for them.
    peer_allocator: Callable[[int], int] | None = None

    def rated(self) -> float | None:
        """The memory's theoretical bytes a second, reads and writes together."""
        return None

    def within(self, to: Tensor, source: Tensor, times: int) -> None:
        raise NotImplementedError

    def pinned(self, words: int) -> AbstractContextManager[Array]:
        """Host memory that uploads and downloads reach at full speed."""
        raise Unavailable("this kind of device has no link to the host to time")

    def from_peer(self, to: Tensor, peer: Copies, source: Tensor) -> bool:
        """Both devices are open, and this one is current. Returns whether the path is direct."""
        raise Unavailable("this kind of device has no peers")
