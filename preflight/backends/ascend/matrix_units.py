"""Tests the matrix units through aclnnMatmul.

aclnn does not report which core computed a value. So one large product repeats the same small
product in every tile, and the tiles are reported in place of the units.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from preflight.backends.ascend.errors import PARAM_INVALID
from preflight.backends.base.protocol import Array, Device, allocating, fetch
from preflight.backends.base.units import MATRIX_SHAPE, Format, UnitResults, Units, encode
from preflight.core.errors import DeviceError, Unavailable

_TILES = (32, 16)
_KEEP_DTYPE, _USE_HF32 = 0, 3  # HF32 is Huawei's counterpart of tf32


class MatrixUnits(Units):
    """The tiles of one large matrix product, treated as compute units."""

    noun = "tile"

    def __init__(self, device: Device, run: Callable[..., None]) -> None:
        self._device = device
        self._run = run

    def count(self) -> int:
        return math.prod(_TILES)

    def largest_sum(self, form: Format) -> int:
        """Return the limit of the input type, since the product has that type too."""
        return {"fp16": 2**11, "bf16": 2**8}.get(form, 2**23)

    def multiply(self, form: Format, a: Array, b: Array, repeats: int) -> UnitResults:
        """Multiply once and ignore `repeats`, since an operator cannot compare repeated runs."""
        if form == "int8":
            raise Unavailable("aclnnMatmul does not take int8")
        left, right = np.tile(a, (_TILES[0], 1)), np.tile(b.T, (1, _TILES[1]))
        with allocating(self._device) as arena:
            inputs = [arena.from_host(encode(form, matrix)) for matrix in (left, right)]
            out = arena.from_host(encode(form, np.full((len(left), right.shape[1]), np.nan)))
            try:
                self._run("Matmul", *inputs, out, _USE_HF32 if form == "tf32" else _KEEP_DTYPE)
            except DeviceError as error:
                if error.code != PARAM_INVALID or form == "fp16":
                    raise
                raise Unavailable("this chip's aclnnMatmul refuses the type") from None
            product = fetch(self._device, out)
        if form == "bf16":
            product = (product.astype(np.uint32) << 16).view(np.float32)
        tiles = product.reshape(_TILES[0], MATRIX_SHAPE[0], _TILES[1], -1).swapaxes(1, 2)
        return UnitResults(np.arange(self.count()), tiles.reshape(self.count(), -1))
