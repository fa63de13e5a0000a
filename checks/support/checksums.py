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
_STRIP = 16  # rows that are converted at a time; they stay in the cache
_MAX_RECOMPUTED = 64  # rows, and columns


def integers(random: np.random.Generator, size: int, largest_sum: int) -> list[Array]:
    """Return two square matrices. No partial sum of their multiplication exceeds `largest_sum`.

    Each row and column of the first has as many zeros as that needs, and no more.
    """
    bits = min(max(math.isqrt(largest_sum // size), 1), 127).bit_length() - 1
    words = np.asarray(random.bit_generator.random_raw(2 * size * size // 8))
    a, b = words.view(np.int8).reshape(2, size, size)
    for matrix in (a, b):
        matrix >>= 7 - bits  # from -2^bits to 2^bits - 1
        matrix += matrix >= 0  # no zero, so that a wrong input always changes a sum
    if (gap := size // largest_sum) > 1:
        a *= np.tile(np.eye(gap, dtype=np.int8), (size // gap, size // gap))
    return [a, b]


def _both_sums(matrix: Array, right: Array, left: Array) -> tuple[Array, Array]:
    """Return `matrix @ right` and `left @ matrix` in float64, with no copy of the whole matrix."""
    if not matrix.flags.c_contiguous:
        by_column, by_row = _both_sums(matrix.T, left, right)
        return by_row, by_column
    by_row, by_column = np.empty(len(matrix)), np.zeros(matrix.shape[1])
    for start in range(0, len(matrix), _STRIP):
        rows = slice(start, start + _STRIP)
        strip = matrix[rows].astype(float)
        by_row[rows] = strip @ right
        by_column += left[rows] @ strip
    return by_row, by_column


def _has_fractions(matrix: Array) -> bool:
    strips = (matrix[start : start + _STRIP] for start in range(0, len(matrix), _STRIP))
    return not all(np.array_equal(strip, np.rint(strip)) for strip in strips)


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
        self._weights = weights = random.integers(1, _MAX_WEIGHT, len(a)).astype(float)
        self._rows, weighted_a = _both_sums(a, _both_sums(b, weights, weights)[0], weights)
        self._columns = _both_sums(b, weights, weighted_a)[1]
        self._exact: Array | None = None  # a result that has passed; other formats give the same

    def mismatch(self, result: Array) -> Mismatch | None:
        """Return the wrong places. A result that passes is kept, and so becomes read-only."""
        if self._exact is not None and np.array_equal(result, self._exact):
            return None
        with np.errstate(all="ignore"):
            by_row, by_column = _both_sums(result, self._weights, self._weights)
            in_row, in_column = by_row != self._rows, by_column != self._columns
            if _has_fractions(result):  # a small one could be lost in a large sum
                fractions = result != np.rint(result)
                in_row, in_column = (
                    in_row | fractions.any(axis=1),
                    in_column | fractions.any(axis=0),
                )
        if not (in_row.any() or in_column.any()):
            self._exact, result.flags.writeable = result, False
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
