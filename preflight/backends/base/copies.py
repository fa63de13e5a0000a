"""The interface for the copies that `bandwidth` and `peer-copy` measure."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from preflight.core.errors import DeviceError, Unavailable

if TYPE_CHECKING:
    from preflight.backends.base.pattern import MemoryErrors, Pattern
    from preflight.backends.base.protocol import Array, Tensor


@contextmanager
def limited_pool() -> Iterator[None]:
    """Skip the check if pinned or peer memory runs out, which is no fault of the device."""
    try:
        yield
    except DeviceError as error:
        if error.cause == "out-of-memory":
            raise Unavailable(str(error)) from None
        raise


class Copies:
    """A device's copy operations. A back end overrides those that its devices support.

    A copy may only be queued, so the caller runs it inside `timed` or `start_timed`.
    """

    # Allocates memory for copies between devices, if ordinary memory cannot be used for them.
    peer_allocator: Callable[[int], int] | None = None
    kernels_read_peers = False  # over a direct path, a kernel can read the other device's memory

    def rated(self) -> float | None:
        """Return the memory's theoretical bandwidth in bytes per second, reads plus writes."""
        return None

    def start_timed(self, work: Callable[[], None]) -> Callable[[], float]:
        """Run `work`. Return a function that waits for what it has queued, and gives its seconds.

        These are on the device's own clock if it has one, so that a busy host does not add to them.
        """
        started = time.perf_counter()
        work()
        seconds = time.perf_counter() - started
        return lambda: seconds

    def timed(self, work: Callable[[], None]) -> float:
        return self.start_timed(work)()

    def within(self, to: Tensor, source: Tensor, times: int) -> None:
        """Copy within the device's memory `times` times."""
        raise Unavailable("this kind of device cannot copy within its memory")

    def by_kernel(self, tensor: Tensor, held: Pattern, times: int) -> tuple[float, MemoryErrors]:
        """Time passes of our own kernel, which verify a pattern and write it again."""
        raise Unavailable("the memory of this kind of device has no known theoretical peak")

    def pinned(self, words: int) -> AbstractContextManager[Array]:
        """Allocate pinned host memory, which uploads and downloads can use at full speed."""
        raise Unavailable("this kind of device has no link to the host")

    def to_host(self, to: Array, source: Tensor) -> None:
        """Copy to memory that `pinned` has given."""
        raise Unavailable("this kind of device has no link to the host")

    def from_host(self, to: Tensor, source: Array) -> None:
        raise Unavailable("this kind of device has no link to the host")

    def peer_access(self, peer: Copies) -> AbstractContextManager[bool]:
        """Allow copies from another device, and tell whether their path is direct.

        Both devices must be open, and this one must be the current one.
        """
        raise Unavailable("this kind of device cannot copy from another device")

    def has_own_link(self, peer: Copies) -> bool:
        """Tell whether a direct path avoids PCIe, whose speeds differ by design."""
        return True

    def from_peer(self, to: Tensor, peer: Copies, source: Tensor) -> None:
        raise Unavailable("this kind of device cannot copy from another device")
