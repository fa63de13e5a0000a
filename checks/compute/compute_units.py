"""Check that every SM or core computes the known answer in every datatype."""

from __future__ import annotations

import functools

import numpy as np

from preflight.backends.base.protocol import Array, Device
from preflight.backends.base.units import Chain
from preflight.checks.support import arithmetic, units
from preflight.core.finding import Finding
from preflight.core.options import Options


def _wrong(kind: Chain, seed: int, steps: int, rows: Array) -> Array:
    """Return a mask of the rows that are wrong."""
    expected = arithmetic.answer(kind, seed, steps)
    if kind != "special":
        return np.asarray((rows != expected).any(axis=1))
    # Special functions are approximate. A row must be close to NumPy's answer, and bit-identical to
    # the majority of the rows that are close.
    close = (abs(arithmetic.special_sums(rows) / expected - 1) <= arithmetic.SPECIAL_TOLERANCE).all(
        axis=1
    )
    distinct, counts = np.unique(rows[close], axis=0, return_counts=True)
    if 2 * counts.max(initial=0) <= close.sum():
        return np.ones(len(rows), bool)
    return np.asarray((rows != distinct[counts.argmax()]).any(axis=1))


def run(device: Device, options: Options) -> Finding:
    works = {}
    for kind, (name, _) in arithmetic.TESTS.items():
        if kind not in device.units.left_out:
            given = (kind, options.seed, arithmetic.steps_of(kind, device.units))
            run_test = functools.partial(device.units.chain, *given)
            works[name] = [units.Work(run_test, functools.partial(_wrong, *given))]
    return units.judge(device.units, works, options)
