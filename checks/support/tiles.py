"""Small matrix multiplications of integers, which every matrix unit of a device repeats."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from preflight.backends.base.gemm import Format
from preflight.backends.base.protocol import Array
from preflight.backends.base.units import MATRIX_SHAPE, Units
from preflight.checks.support import generators, units


class Case(NamedTuple):
    """The inputs of one multiplication."""

    largest_a: int
    largest_b: int
    has_one_term: bool = False  # each sum has only one term that is not zero


def work(device_units: Units, form: Format, seed: int, depth: int, case: Case) -> units.Work:
    bits = generators.philox_bits(seed, sum(MATRIX_SHAPE) * depth).astype(np.int64)
    bits = bits.reshape(-1, depth)
    largest = np.repeat(case[:2], MATRIX_SHAPE)[:, None]
    # Never zero, so that a wrong input always changes a sum.
    a, b = np.split((1 + bits % largest) * (1 - 2 * (bits >> 31)), MATRIX_SHAPE[:1])
    if case.has_one_term:
        a = a * (np.arange(depth) == (seed % depth + 5 * np.arange(len(a))[:, None]) % depth)
    # In the type of the results, which holds these sums exactly and is quick to compare.
    expected = (a @ b.T).ravel().astype(np.int32 if form == "int8" else np.float32)

    def wrong(rows: Array) -> Array:
        return np.asarray((rows != expected).any(axis=1))

    return units.Work(functools.partial(device_units.multiply, form, a, b), wrong)
