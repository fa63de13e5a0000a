"""Chooses the size of a matrix multiplication (GEMM), and puts its matrices on a device."""

from __future__ import annotations

import functools
import hashlib
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from preflight.backends.base.gemm import STORED, Format, Product, decode, encode
from preflight.backends.base.pattern import MemoryErrors
from preflight.backends.base.protocol import Arena, Array, Device, Tensor, allocating, fetch
from preflight.backends.base.types import Occupancy
from preflight.checks.support import large_memory
from preflight.core import metrics
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding
from preflight.core.options import Options

SMALLEST, LARGEST = 256, 4096  # the second is enough to load the largest GPUs fully
_LONGEST_SECONDS = 0.25  # for one GEMM in the slowest format
_RUNS, _MIN_RUNS, _ENOUGH_SECONDS = 5, 3, 0.1
_BYTES_PER_VALUE = 16  # two inputs and two results
_FIX_LIBRARY = (
    "A job that loads this copy of the library will probably fail. Install a version that "
    "supports the driver and the device. If the error remains, read the kernel log (`sudo dmesg`)."
)
_Result = TypeVar("_Result")
# For each format, (the bits that are random, those that are set): values from 1/8 to 1/2, signed.
_FLOAT_BITS = {
    "fp32": (0x80FFFFFF, 0x3E000000),
    "tf32": (0x80FFE000, 0x3E000000),
    "bf16": (0x80FF, 0x3E00),
    "fp16": (0x87FF, 0x3000),
}
_SAMPLE = 16  # rows, and columns, that the host multiplies too
_TOLERANCE = 1 / 16  # of the largest value; this only detects a completely wrong result


def as_factors(stored: list[Array], by_columns: tuple[bool, bool]) -> list[Array]:
    """Return the views of two stored matrices that a device multiplies."""
    return [each.T if flag else each for each, flag in zip(stored, by_columns)]


def in_strips(
    device: Device,
    arena: Arena,
    form: Format,
    shape: tuple[int, ...],
    rows: Callable[[slice], Array],
) -> Tensor:
    """Upload a matrix whose encoded rows are made on request, so that the host never holds it."""
    tensor = arena.empty(shape, STORED[form])
    for start in range(0, shape[0], SMALLEST):
        strip = rows(slice(start, start + SMALLEST))
        device.upload(tensor.part(start * shape[1], strip.size), strip)
    return tensor


def new_result(device: Device, arena: Arena, form: Format, size: int) -> Tensor:
    """Allocate a result that is all NaN, so that a GEMM that never runs cannot pass."""
    form = device.products.result_format(form)
    strip = encode(form, np.full((SMALLEST, size), np.nan, np.float32))
    return in_strips(device, arena, form, (size, size), lambda _: strip)


def of_integers(device: Device, arena: Arena, form: Format, stored: list[Array]) -> Product:
    """Upload two square matrices, which are laid out as the device stores them."""

    def upload(matrix: Array) -> Tensor:
        return in_strips(device, arena, form, matrix.shape, lambda rows: encode(form, matrix[rows]))

    size = len(stored[0])
    return Product(form, size, size, new_result(device, arena, form, size), *map(upload, stored))


def first_wrong_row(result: Tensor, differences: MemoryErrors) -> int | None:
    rows = (8 * word * result.shape[0] // result.nbytes for word, _ in differences.firsts)
    return next(rows, None)


def timed(device: Device, gemm: Product, times: int = 1) -> float:
    """Run a GEMM, and return the seconds of one run on the device's clock."""
    return device.products.timed(gemm, times) / times


def wall_seconds(work: Callable[[], object]) -> float:
    """Return the shortest of a few runs on the host's clock.

    The first may have to load a kernel, and the host may stall during any of them.
    """
    seconds: list[float] = []
    while len(seconds) < (_RUNS if sum(seconds[1:]) < _ENOUGH_SECONDS else _MIN_RUNS):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def in_each_format(forms: Iterable[Format], work: Callable[[Format], _Result]) -> Iterator[_Result]:
    """Do the work in each format that the device has. Raises `Unavailable` if it has none."""
    has_any = False
    for form in forms:
        try:
            result = work(form)
        except Unavailable:
            continue
        has_any = True
        yield result
    if not has_any:
        raise Unavailable("the device supports none of the GEMM formats")


def _seconds_at(device: Device, size: int) -> float:
    """Return the time of one GEMM in the slowest format, which is the first."""

    def measure(form: Format) -> float:
        with allocating(device) as arena:
            gemm = of_integers(device, arena, form, [np.zeros((size, size), np.int8)] * 2)
            return wall_seconds(functools.partial(timed, device, gemm))

    return next(in_each_format(device.products.formats(), measure))


def fitting_size(now: Occupancy, options: Options) -> int:
    size, allowed = LARGEST, large_memory.allowed_bytes(now, options)
    while size > SMALLEST and _BYTES_PER_VALUE * size**2 > allowed:
        size //= 2
    return size


def may_double(seconds: float) -> bool:
    """Tell whether a GEMM of twice the size would end soon enough."""
    return 8 * seconds <= _LONGEST_SECONDS


def largest_size(device: Device, fitting: int) -> int:
    size = SMALLEST
    while size < fitting and may_double(_seconds_at(device, size)):
        size *= 2
    return size


def with_library(device: Device, finding: Finding) -> Finding:
    """Add the name of the library. Warn if the vendor's library failed for an unknown reason."""
    products = device.products
    library = ", ".join(filter(None, (products.library, products.why_untuned)))
    finding = replace(
        finding,
        data={**finding.data, "library": library},
        metrics={**finding.metrics, metrics.TUNED: int(products.is_tuned)},
    )
    if products.library_error and not finding.is_failure:
        summary = f"{products.library_error}; with {products.library} instead: {finding.summary}"
        if finding.status == "warn":
            return replace(finding, summary=summary)
        return replace(
            finding, status="warn", summary=summary, cause="driver-error", fix=_FIX_LIBRARY
        )
    if finding.status == "pass":
        return replace(finding, summary=f"{finding.summary}; by {library}")
    return finding


class RandomGemm(NamedTuple):
    """A GEMM of floats with random mantissas, which draws more power than one of integers.

    Its result depends on the order of the sums. So it is compared with its repeats and with peers.
    """

    gemm: Product
    first: Tensor  # the result that every repeat has to equal
    digest: str  # of that result
    is_plausible: bool


def _random_floats(random: np.random.Generator, form: Format, shape: tuple[int, int]) -> Array:
    dtype = np.dtype(STORED[form])
    words = random.bit_generator.random_raw(shape[0] * shape[1] * dtype.itemsize // 8)
    bits = np.asarray(words).view(f"u{dtype.itemsize}")
    bits &= bits.dtype.type(_FLOAT_BITS[form][0])
    bits |= bits.dtype.type(_FLOAT_BITS[form][1])
    return bits.view(dtype).reshape(shape)


def of_random_floats(
    device: Device, arena: Arena, form: Format, size: int, depth: int, seed: int
) -> RandomGemm:
    random, some = np.random.default_rng(seed), slice(None, None, size // _SAMPLE + 1)
    is_sampled = np.zeros(size, bool)
    is_sampled[some] = True

    def upload(is_depth_first: bool) -> tuple[Tensor, Array]:
        """Return a factor, and its sampled rows or columns, each as a row."""
        shape, kept = (depth, size) if is_depth_first else (size, depth), []

        def make(rows: slice) -> Array:
            strip = _random_floats(random, form, (rows.stop - rows.start, shape[1]))
            kept.append(strip[:, is_sampled] if is_depth_first else strip[is_sampled[rows]])
            return strip

        tensor = in_strips(device, arena, form, shape, make)
        sample = decode(np.concatenate(kept)).astype(float)
        return tensor, sample.T if is_depth_first else sample

    a_by_columns, b_by_columns = device.products.transposed(form)
    (a, rows), (b, columns) = upload(a_by_columns), upload(not b_by_columns)
    out, first = (new_result(device, arena, form, size) for _ in range(2))
    gemm = Product(form, size, depth, out, a, b)
    timed(device, gemm._replace(out=first))
    result, expected = fetch(device, first), rows @ columns.T
    with np.errstate(all="ignore"):
        close = abs(decode(result[some, some]) - expected) <= _TOLERANCE * abs(expected).max()
    digest = hashlib.sha256(result.data).hexdigest()[:16]
    return RandomGemm(gemm, first, digest, bool(close.all()))
