"""Check that every matrix unit multiplies integers exactly, with every bit of its inputs in use."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import numpy as np

from preflight.backends.base.gemm import DIGITS, Format
from preflight.backends.base.protocol import Array, Device
from preflight.backends.base.units import MATRIX_SHAPE, Units
from preflight.checks.support import generators, units
from preflight.core.finding import Finding
from preflight.core.options import Options

_DEPTH = 256
_FORMATS: tuple[Format, ...] = ("fp16", "bf16", "tf32", "int8")


def _cases(widest: int, largest_sum: int) -> Iterator[tuple[int, int, bool]]:
    """Yield (the largest value of a, that of b, whether a sum has only one term)."""
    if (narrow := largest_sum // _DEPTH // widest) >= widest:
        yield widest, widest, False
        return
    if narrow:
        yield from ((widest, narrow, False), (narrow, widest, False))
    else:
        yield (even := math.isqrt(largest_sum // _DEPTH)), even, False
    other = min(largest_sum // widest, widest)
    yield from dict.fromkeys([(widest, other, True), (other, widest, True)])


def _work(device_units: Units, form: Format, seed: int, case: tuple[int, int, bool]) -> units.Work:
    bits = (
        generators.philox_bits(seed, sum(MATRIX_SHAPE) * _DEPTH)
        .astype(np.int64)
        .reshape(-1, _DEPTH)
    )
    largest = np.repeat(case[:2], MATRIX_SHAPE)[:, None]
    # Never zero, so that a wrong input always changes a sum.
    a, b = np.split((1 + bits % largest) * (1 - 2 * (bits >> 31)), MATRIX_SHAPE[:1])
    if case[2]:
        a = a * (np.arange(_DEPTH) == (seed % _DEPTH + 5 * np.arange(len(a))[:, None]) % _DEPTH)
    expected = (a @ b.T).ravel()

    def wrong(rows: Array) -> Array:
        return np.asarray((rows != expected).any(axis=1))

    return units.Work(functools.partial(device_units.multiply, form, a, b), wrong)


def run(device: Device, options: Options) -> Finding:
    works = {
        str(form): [
            _work(device.units, form, options.seed, case)
            for case in _cases(2 ** DIGITS[form] - 1, device.units.largest_sum(form))
        ]
        for form in _FORMATS
    }
    return units.judge(device.units, works, options)
