"""Tests the matrix units through aclnnMatmul.

aclnn does not report which core computed a value. So one large product repeats the same small
product in every tile, and the tiles are reported in place of the units.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from preflight.backends.ascend.products import matmul
from preflight.backends.base.formats import Format, decode, encode, largest_sum
from preflight.backends.base.protocol import Array, Device, allocating, fetch
from preflight.backends.base.units import MATRIX_SHAPE, UnitResults, Units
from preflight.core.errors import Unavailable

_TILES = (32, 16)


class MatrixUnits(Units):
    """Tests the matrix units. The tiles of one GEMM are treated as the compute units.

    aclnn does not report which core computed a value. So every tile repeats the same small
    multiplication, and the tiles are reported in place of the units.
    """

    noun = "tile"

    def __init__(self, device: Device, run: Callable[..., None]) -> None:
        self._device = device
        self._run = run

    def count(self) -> int:
        return math.prod(_TILES)

    def largest_sum(self, form: Format) -> int:
        """Return the limit of the input type, since the result has that type too."""
        return largest_sum("fp32" if form in ("tf32", "int8") else form)

    def multiply(self, form: Format, a: Array, b: Array, repeats: int) -> UnitResults:
        """Multiply once and ignore `repeats`, since an operator cannot compare repeated runs."""
        if form == "int8":
            raise Unavailable("aclnnMatmul does not take int8")
        left, right = np.tile(a, (_TILES[0], 1)), np.tile(b.T, (1, _TILES[1]))
        with allocating(self._device) as arena:
            inputs = [arena.from_host(encode(form, matrix)) for matrix in (left, right)]
            out = arena.from_host(encode(form, np.full((len(left), right.shape[1]), np.nan)))
            matmul(self._run, form, out, *inputs)
            product = decode(fetch(self._device, out))
        tiles = product.reshape(_TILES[0], MATRIX_SHAPE[0], _TILES[1], -1).swapaxes(1, 2)
        return UnitResults(np.arange(self.count()), tiles.reshape(self.count(), -1))
