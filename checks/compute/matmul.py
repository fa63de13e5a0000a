"""Check that every matrix unit multiplies small integers exactly."""

from __future__ import annotations

import functools
import math
from typing import get_args

import numpy as np

from preflight.backends.base.protocol import Array, Device
from preflight.backends.base.units import MATRIX_SHAPE, Format, Units
from preflight.checks.support import philox, units
from preflight.core.finding import Finding
from preflight.core.options import Options

_DEPTH = 256
_LARGEST_INPUT = 127  # every format holds this exactly


def _work(device_units: Units, form: Format, seed: int) -> units.Work:
    largest = min(math.isqrt(device_units.largest_sum(form) // _DEPTH), _LARGEST_INPUT)
    bits = philox.bits(seed, sum(MATRIX_SHAPE) * _DEPTH).astype(np.int64).reshape(-1, _DEPTH)
    # Never zero, so that a wrong input always changes a sum.
    a, b = np.split((1 + bits % largest) * (1 - 2 * (bits >> 31)), MATRIX_SHAPE[:1])
    expected = (a @ b.T).ravel()

    def wrong(rows: Array) -> Array:
        return np.asarray((rows != expected).any(axis=1))

    return units.Work(functools.partial(device_units.multiply, form, a, b), wrong)


def run(device: Device, options: Options) -> Finding:
    works = {form: _work(device.units, form, options.seed) for form in get_args(Format)}
    return units.judge(device.units, works, options)
