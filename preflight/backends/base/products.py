"""The interface for large matrix products, and for the load that the burn-in makes with them."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from preflight.backends.base.formats import Format
from preflight.backends.base.memory_errors import MemoryErrors
from preflight.backends.base.pattern import Pattern
from preflight.core.errors import Unavailable

if TYPE_CHECKING:
    from preflight.backends.base.protocol import Arena, Tensor


class Product(NamedTuple):
    """`out = a @ b`, with `size` rows and columns, where each value sums `depth` terms."""

    form: Format
    size: int  # a multiple of 256, as is the depth
    depth: int
    out: Tensor
    a: Tensor
    b: Tensor


class LoadErrors(NamedTuple):
    """The wrong words that a `Load` has found in the results of GEMMs, and in memory."""

    products: MemoryErrors
    memory: MemoryErrors


class Load(Protocol):
    """Work that the device checks by itself, so that it never waits for the host."""

    def repeat(self, product: Product, first: Tensor, times: int) -> None:
        """Queue a GEMM many times, and a comparison of each result with `first`."""

    def sweep(self, chunks: Sequence[Tensor], old: Pattern, new: Pattern | None) -> None:
        """Queue a pass of the memory test. If possible, it runs in parallel with the GEMMs."""

    def finish(self) -> LoadErrors:
        """Wait for all that was queued."""


class Products:
    """A device's fastest way to multiply matrices."""

    library = "preflight's own kernel"
    why_untuned: str | None = None  # why the vendor's library is not used
    library_error: str | None = None  # an unexplained error, after which that library is not used
    is_tuned = False  # by the vendor, so that its rate is the device's best
    is_repeatable = True  # the same inputs are guaranteed to give the same bits

    def formats(self) -> list[Format]:
        """Return the formats that the device may have, the slowest first."""
        return ["fp32"]

    def result_format(self, form: Format) -> Format:
        return "fp32"

    def transposed(self, form: Format) -> tuple[bool, bool]:
        """Tell whether `a` and `b` have to be stored by columns."""
        return False, False

    def multiply(self, product: Product, times: int) -> None:
        """Run a GEMM, or only queue it. Raises `Unavailable` if the chip lacks its format."""
        raise Unavailable("this kind of device cannot run a GEMM")

    def timed(self, product: Product, times: int) -> float:
        """Run a GEMM and wait. Return the seconds, on the device's own clock if it has one."""
        started = time.perf_counter()
        self.multiply(product, times)
        return time.perf_counter() - started

    def load(self, arena: Arena) -> Load:
        raise Unavailable("this kind of device cannot run a burn-in")
