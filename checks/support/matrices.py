"""Chooses the size of a large product, and puts its matrices on a device."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable

import numpy as np

from preflight.backends.base.formats import STORED, Format
from preflight.backends.base.products import Product
from preflight.backends.base.protocol import Arena, Array, Device, allocating
from preflight.checks.support import large_memory
from preflight.core.errors import Unavailable
from preflight.core.options import Options

SMALLEST, LARGEST = 256, 4096  # the second fills the largest GPUs several times over
_LONGEST_SECONDS = 0.25  # for one product in the slowest format
_BYTES_PER_VALUE = 12  # two inputs and a result


def stored_shapes(device: Device, form: Format, size: int, depth: int) -> list[tuple[int, int]]:
    by_columns = device.products.transposed(form)
    return [
        (n, m) if flag else (m, n)
        for (m, n), flag in zip(((size, depth), (depth, size)), by_columns)
    ]


def as_factors(stored: list[Array], by_columns: tuple[bool, bool]) -> list[Array]:
    """Return the views of two stored matrices that a device multiplies."""
    return [each.T if flag else each for each, flag in zip(stored, by_columns)]


def place(device: Device, arena: Arena, form: Format, size: int, a: Array, b: Array) -> Product:
    """Upload two encoded matrices, as the device stores them."""
    out = arena.poisoned((size, size), STORED[device.products.result_format(form)])
    return Product(form, size, a.size // size, out, arena.from_host(a), arena.from_host(b))


def timed(device: Device, product: Product, times: int = 1) -> float:
    """Run a product, and return the seconds of one on the device's clock."""
    return device.products.timed(lambda: device.products.multiply(product, times)) / times


def wall_seconds(work: Callable[[], object]) -> float:
    """Return the shorter of two runs on the host's clock. The first may have to load a kernel."""
    ends = [time.perf_counter()]
    for _ in range(2):
        work()
        ends.append(time.perf_counter())
    return float(np.diff(ends).min())


def _seconds_at(device: Device, size: int) -> float:
    seconds = 0.0
    for form in device.products.formats():
        with contextlib.suppress(Unavailable), allocating(device) as arena:
            zeros: Array = np.zeros((size, size), STORED[form])
            product = place(device, arena, form, size, zeros, zeros)
            seconds = wall_seconds(functools.partial(timed, device, product))
        if seconds:
            return seconds
    raise Unavailable("the device multiplies no format that we try")


def largest_size(device: Device, options: Options) -> int:
    """Double the size for as long as the product fits in memory, and ends soon."""
    size, allowed = SMALLEST, large_memory.allowed_bytes(device, options)
    while size < LARGEST and _BYTES_PER_VALUE * (2 * size) ** 2 <= allowed:
        if 8 * _seconds_at(device, size) > _LONGEST_SECONDS:
            break
        size *= 2
    return size
