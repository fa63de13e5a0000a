"""GEMMs through aclnnMatmul, and the comparison of their results on the device."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from preflight.backends.ascend.aclnn import Axes, Scalar, data_type
from preflight.backends.ascend.copies import AscendCopies
from preflight.backends.ascend.errors import PARAM_INVALID
from preflight.backends.ascend.memory_test import OperatorMemoryTest
from preflight.backends.base.gemm import (
    Format,
    Load,
    LoadErrors,
    Product,
    Products,
    decode,
    encode,
    largest_sum,
)
from preflight.backends.base.pattern import MemoryErrors, Pattern
from preflight.backends.base.protocol import Arena, Array, Device, Tensor, allocating, fetch
from preflight.backends.base.units import MATRIX_SHAPE, UnitResults, Units
from preflight.core.errors import DeviceError, Unavailable

_KEEP_DTYPE, _USE_HF32 = 0, 3  # HF32 is Huawei's counterpart of tf32
_FIX = (
    "Run `preflight --device ascend --only memory-sweep`, to see whether only this NPU gives "
    "wrong results."
)
_INT32, _FLOAT32 = np.dtype(np.int32), np.dtype(np.float32)

_TILES = (64, 256)  # a result of 4096 by 4096, which gives every core many blocks


def matmul(
    run: Callable[..., None], form: Format, out: Tensor, *inputs: Tensor, times: int = 1
) -> None:
    """Queue a GEMM. Only fp16 is supported by every chip."""
    mode = _USE_HF32 if form == "tf32" else _KEEP_DTYPE
    try:
        run("Matmul", *inputs, out, mode, wait=False, times=times)
    except DeviceError as error:
        if error.code != PARAM_INVALID or form == "fp16":
            raise
        raise Unavailable("this chip's aclnnMatmul does not support the datatype") from None


class AscendGemm(Products):
    library = "aclnnMatmul"
    is_tuned = True

    def __init__(
        self,
        device: Device,
        run: Callable[..., None],
        copies: AscendCopies,
        memory_test: OperatorMemoryTest,
        is_repeatable: bool,
    ) -> None:
        self._device = device
        self._run = run
        self._copies = copies
        self._memory_test = memory_test
        self.is_repeatable = is_repeatable

    def formats(self) -> list[Format]:
        return ["fp32", "tf32", "bf16", "fp16"]

    def result_format(self, form: Format) -> Format:
        return "fp32" if form == "tf32" else form

    def multiply(self, product: Product, times: int) -> None:
        matmul(self._run, product.form, product.out, product.a, product.b, times=times)

    def timed(self, product: Product, times: int) -> float:
        if times > 1:  # so that the NPU is not waiting for the host when its clock starts
            self.multiply(product, 1)
        return self._copies.timed(lambda: self.multiply(product, times))

    def load(self, arena: Arena) -> Load:
        if not self._memory_test.works:
            cause = "wrong-result" if self._memory_test.gave_wrong_answers else None
            raise Unavailable(
                "this CANN has no working operators to compare results with", cause, _FIX
            )
        return _Load(self._device, self._run, arena)


class _Load:
    """Everything is on one stream, so GEMMs and memory tests alternate."""

    def __init__(self, device: Device, run: Callable[..., None], arena: Arena) -> None:
        self._device = device
        self._run = run
        self._arena = arena
        self._buffers: dict[tuple[int, ...], tuple[Tensor, Tensor, Tensor, Tensor]] = {}
        self._firsts: dict[tuple[int, ...], Tensor] = {}  # by shape, like the buffers
        self._bad_words = MemoryErrors()

    def _buffers_for(self, shape: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return a mask, its sums by row, and two running totals that are used alternately."""
        if shape not in self._buffers:
            sums, *totals = (
                self._arena.from_host(np.zeros((shape[0], 1), _FLOAT32)) for _ in range(3)
            )
            self._buffers[shape] = (self._arena.empty(shape, np.bool_), sums, totals[0], totals[1])
        return self._buffers[shape]

    def _count_by_row(self, one: Tensor, other: Tensor) -> Tensor:
        """Queue a count of the values that differ in each row, and return where it will be."""
        differs, sums, _, _ = self._buffers[one.shape]
        self._run("NeTensor", one, other, differs, wait=False)
        self._run("ReduceSum", differs, Axes((1,)), True, data_type(_FLOAT32), sums, wait=False)
        return sums

    def repeat(self, product: Product, first: Tensor, times: int) -> None:
        shape = (product.size, first.nbytes // product.size // _INT32.itemsize)
        ours, theirs = (Tensor(each.address, shape, _INT32) for each in (product.out, first))
        self._firsts[shape] = theirs
        for _ in range(times):
            differs, sums, total, other = self._buffers_for(shape)
            matmul(self._run, product.form, product.out, product.a, product.b)
            self._count_by_row(ours, theirs)
            self._run("Add", total, sums, Scalar(1), other, wait=False)
            self._buffers[shape] = (differs, sums, other, total)

    def sweep(self, chunks: Sequence[Tensor], old: Pattern, new: Pattern | None) -> None:
        self._bad_words = self._bad_words.plus(self._device.sweep(chunks, old, new))

    def finish(self) -> LoadErrors:
        differences, memory = MemoryErrors(), self._bad_words
        for shape, (_, _, total, _) in self._buffers.items():
            rows = np.flatnonzero(counts := fetch(self._device, total).ravel())
            if not rows.size:
                continue
            # The counts are wrong if the operators also find that a result differs from itself.
            control = self._count_by_row(self._firsts[shape], self._firsts[shape])
            if fetch(self._device, control).any() or not np.isfinite(counts).all():
                memory = memory.plus(MemoryErrors(unconfirmed=rows.size))
            else:  # only the row is known, so its first word is reported
                first = ((int(rows[0]) * shape[1] // 2, 0),)
                differences = MemoryErrors(int(np.fmax(counts[rows], 1).sum()), 0, first)
        return LoadErrors(differences, memory)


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
            raise Unavailable("aclnnMatmul does not support int8")
        left, right = np.tile(a, (_TILES[0], 1)), np.tile(b.T, (1, _TILES[1]))
        with allocating(self._device) as arena:
            inputs = [arena.from_host(encode(form, matrix)) for matrix in (left, right)]
            out = arena.from_host(encode(form, np.full((len(left), right.shape[1]), np.nan)))
            matmul(self._run, form, out, *inputs)
            product = decode(fetch(self._device, out))
        tiles = product.reshape(_TILES[0], MATRIX_SHAPE[0], _TILES[1], -1).swapaxes(1, 2)
        return UnitResults(np.arange(self.count()), tiles.reshape(self.count(), -1))
