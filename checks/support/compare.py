"""Compares a device's values with the host's."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from preflight.backends.base.protocol import Array


class Mismatch(NamedTuple):
    """How many values were wrong, and the first of them."""

    wrong: int
    total: int
    where: tuple[int, ...]  # of the first wrong value
    expected: float
    observed: float

    def __str__(self) -> str:
        return (
            f"{self.wrong} of {self.total} values wrong, first at {list(self.where)}: "
            f"expected {self.expected:.9g}, observed {self.observed:.9g}"
        )

    @property
    def signature(self) -> str:
        return f"{self.wrong} from {self.where}"


def mismatch(expected: Array, observed: Array, tolerance: Array | float = 0) -> Mismatch | None:
    """Compare two arrays. Return None if they agree within the tolerance."""
    bits = f"u{expected.itemsize}"  # far quicker than comparing float16
    if expected.dtype == observed.dtype and np.array_equal(
        expected.view(bits), observed.view(bits)
    ):
        return None
    with np.errstate(all="ignore"):
        # Written so that NaN, which compares false, is wrong.
        wrong = ~(np.abs(observed.astype(np.float64) - expected) <= tolerance)
    if not wrong.any():
        return None
    where = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
    return Mismatch(
        int(wrong.sum()), wrong.size, where, float(expected[where]), float(observed[where])
    )
