"""GEMMs: their number formats, their interface, and their implementation with our kernels."""

from __future__ import annotations

import functools
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from preflight.backends.base.pattern import MemoryErrors, Pattern
from preflight.core.errors import Unavailable

if TYPE_CHECKING:
    from preflight.backends.base.kernels import KernelDevice
    from preflight.backends.base.protocol import Arena, Tensor

Format = Literal["fp32", "tf32", "fp16", "bf16", "int8"]

# NumPy has no bfloat16, so it is held as the upper half of a float32.
STORED: dict[Format, type] = {
    "fp32": np.float32,
    "tf32": np.float32,
    "fp16": np.float16,
    "bf16": np.uint16,
    "int8": np.int8,
}
# The bits of the largest integers that a format holds exactly.
DIGITS: dict[Format, int] = {"fp32": 24, "tf32": 11, "fp16": 11, "bf16": 8, "int8": 7}
_STAGED_BYTES = (128 + 256) * 96  # PF_STAGED_ROWS and PF_ROW_BYTES in native/matrix_product.h


def largest_sum(form: Format) -> int:
    """Return the bound under which a sum of integers in this format is exact, in any order."""
    return min(1 << DIGITS[form], 1 << 23)


@functools.cache
def _encoded_pairs(form: Format) -> NDArray[Any]:
    """Return every pair of int8 in a 16-bit format. Looking them up is quicker than converting."""
    pairs = np.arange(1 << 16, dtype=np.uint16).view(np.int8)
    return encode(form, pairs.astype(np.float32)).view(np.uint32)


def encode(form: Format, values: NDArray[Any]) -> NDArray[Any]:
    """Convert values to a format that holds them exactly."""
    if values.dtype == np.int8 and form in ("fp16", "bf16"):
        return _encoded_pairs(form).take(values.view(np.uint16)).view(STORED[form])
    if form == "bf16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(STORED[form])


def decode(stored: NDArray[Any]) -> NDArray[Any]:
    """Convert the floats of any format to float32."""
    if stored.dtype == np.uint16:
        return (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float32, copy=False)


class Product(NamedTuple):
    """`out = a @ b`, with `size` rows and columns, where each value sums `depth` terms."""

    form: Format
    size: int  # a multiple of 256, as is the depth
    depth: int
    out: Tensor
    a: Tensor
    b: Tensor


class Peak(NamedTuple):
    """A chip's theoretical GEMM rate in one format, in GFLOP/s."""

    rate: float
    lowest: float  # of any card with this chip, since a card's name does not always tell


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

    def peak(self, form: Format, mhz: float) -> Peak:
        """Return the theoretical rate at this clock. Raises `Unavailable` for an unknown chip."""
        raise Unavailable("preflight knows no peak for this kind of device")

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


class KernelGemm(Products):
    """Runs GEMMs with our own kernels, unless a subclass has a library. Our kernel compares."""

    def __init__(self, device: KernelDevice) -> None:
        self._device = device

    def queue(self, kernel: str, *tensors: Tensor, **fields: object) -> None:
        """Queue a kernel after the earlier GEMMs."""
        self._device.run(kernel, *tensors, wait=False, **fields)

    def transposed(self, form: Format) -> tuple[bool, bool]:
        return form == "fp32", form != "fp32"

    def multiply(self, product: Product, times: int) -> None:
        form, size, depth, out, a, b = product
        threads = size * size // (64 if form == "fp32" else 128)  # values for each thread
        fields = {"count": threads, "dims": (size, depth)}
        if form != "fp32":
            fields["shared_bytes"] = _STAGED_BYTES
        for _ in range(times):
            self.queue(f"product_{form}", out, a, b, **fields)

    def load(self, arena: Arena) -> Load:
        return _Load(self._device, self, arena)


class _Load:
    def __init__(self, device: KernelDevice, gemm: KernelGemm, arena: Arena) -> None:
        self._device = device
        self._gemm = gemm
        self._differences = device.tallies(arena)
        self._bad_words = device.tallies(arena)

    def repeat(self, product: Product, first: Tensor, times: int) -> None:
        tensors = (product.out, self._differences.tensor, first)
        lanes = self._device.over_words(first)
        for _ in range(times):
            self._gemm.multiply(product, 1)
            self._gemm.queue("compare", *tensors, **lanes)

    def sweep(self, chunks: Sequence[Tensor], old: Pattern, new: Pattern | None) -> None:
        self._device.queue_memory_test(chunks, old, new, self._bad_words)

    def finish(self) -> LoadErrors:
        self._device.wait()
        return LoadErrors(self._differences.errors(), self._bad_words.errors())
