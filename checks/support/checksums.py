"""Verifies a matrix multiplication of integers exactly, without repeating it on the host.

For any weights w, (A B) w equals A (B w), and likewise from the left (Freivalds, 1977; Huang and
Abraham, 1984). A wrong value changes the weighted sums of its row and its column.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from preflight.backends.base.protocol import Array

_MAX_WEIGHT = 1 << 16  # so that a weighted sum of 2^12 values under 2^23 is exact in float64
_STRIP = 64  # rows that are converted at a time
_MAX_RECOMPUTED = 64  # rows, and columns


def integers(random: np.random.Generator, size: int, largest_sum: int) -> list[Array]:
    """Return two square matrices. No partial sum of their multiplication exceeds `largest_sum`.

    Each row and column of the first has as many zeros as that needs, and no more.
    """
    largest = min(max(math.isqrt(largest_sum // size), 1), 127)
    a, b = (random.integers(-largest, largest, (size, size), np.int8) for _ in range(2))
    for matrix in (a, b):
        matrix += matrix >= 0  # no zero, so that a wrong input always changes a sum
    if (gap := size // largest_sum) > 1:
        a *= np.tile(np.eye(gap, dtype=np.int8), (size // gap, size // gap))
    return [a, b]


def _times(matrix: Array, weights: Array) -> Array:
    """Return `matrix @ weights` in float64, with no copy of the whole matrix."""
    starts = range(0, len(matrix), _STRIP)
    if matrix.flags.c_contiguous:
        return np.concatenate([matrix[at : at + _STRIP].astype(float) @ weights for at in starts])
    parts = (weights[at : at + _STRIP] @ matrix.T[at : at + _STRIP].astype(float) for at in starts)
    return np.asarray(sum(parts))


class Mismatch(NamedTuple):
    """The rows and columns that have a wrong value, and the first such value."""

    rows: Array
    columns: Array
    first: dict[str, Any]

    def __str__(self) -> str:
        def span(noun: str, indices: Array) -> str:
            if len(indices) == 1:
                return f"{noun} {indices[0]}"
            return f"{len(indices)} {noun}s from {indices[0]} to {indices[-1]}"

        values = "expected {expected:g}, observed {observed:.9g} at ({row}, {column})"
        first = f": {values.format(**self.first)}" if self.first else ""
        return f"{span('row', self.rows)}, {span('column', self.columns)}{first}"


class Checksums:
    """The weighted sums of the rows and columns of `a @ b`."""

    def __init__(self, random: np.random.Generator, a: Array, b: Array) -> None:
        self._a, self._b = a, b
        self._weights = random.integers(1, _MAX_WEIGHT, len(a)).astype(float)
        self._rows = _times(a, _times(b, self._weights))
        self._columns = _times(b.T, _times(a.T, self._weights))

    def mismatch(self, result: Array) -> Mismatch | None:
        with np.errstate(all="ignore"):
            # A small fraction could be lost in a large sum, so look for those first.
            fractions = result != np.rint(result)
            in_row = fractions.any(axis=1) | (_times(result, self._weights) != self._rows)
            in_column = fractions.any(axis=0) | (_times(result.T, self._weights) != self._columns)
        if not (in_row.any() or in_column.any()):
            return None
        # Several errors can cancel in one direction, and then any place along it is possible.
        rows, columns = (np.flatnonzero(each | ~each.any()) for each in (in_row, in_column))
        few_rows, few_columns = rows[:_MAX_RECOMPUTED], columns[:_MAX_RECOMPUTED]
        expected = self._a[few_rows].astype(float) @ self._b[:, few_columns].astype(float)
        observed, first = result[np.ix_(few_rows, few_columns)], {}
        if len(wrong := np.argwhere(observed != expected)):
            i, j = wrong[0]
            first = {"row": int(few_rows[i]), "column": int(few_columns[j])}
            first.update(expected=int(expected[i, j]), observed=observed[i, j].item())
        return Mismatch(rows, columns, first)
