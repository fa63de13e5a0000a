"""Sweeps an NPU's memory with aclnn operators, so that almost nothing crosses to the host.

The operators cannot compute a `Pattern`: only xor and comparison of int32 run on every chip's AI
Core. So each tile of memory is one uploaded tile, xor a key of its own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from preflight.backends.ascend.aclnn import Axes, data_type
from preflight.backends.ascend.errors import PARAM_INVALID
from preflight.backends.base import host_sweep, pattern
from preflight.backends.base.memory_errors import MemoryErrors
from preflight.backends.base.pattern import TILE_WORDS, Tiled
from preflight.backends.base.protocol import Arena, Array, Device, Tensor, allocating, fetch
from preflight.core.errors import DeviceError, Unavailable
from preflight.process import watchdog

_INT32, _FLOAT32 = np.dtype(np.int32), np.dtype(np.float32)
_ROW = 64  # a key is repeated to this many int32, so that its broadcast moves whole blocks
_TILE_SHAPE = (2 * TILE_WORDS // _ROW, _ROW)
_MAX_BATCH = 64  # tiles in one launch; comparing them needs over twice as much scratch memory
_MAX_QUEUED = 8  # batches, so that one wait stays far under its deadline on a slow chip too
_MAX_DOWNLOADS = 32  # bad tiles in one pass that the host looks into; the others are only counted
_NOT_OFFERED = ("library-missing", "arch-unsupported", "out-of-memory")


class _Batch(NamedTuple):
    """Tiles that lie next to each other."""

    tiles: Tensor
    first: int  # the index of the first tile in the whole sweep


def _batches(chunks: Sequence[Tensor], size: int) -> Iterator[_Batch]:
    first = 0
    for chunk in chunks:
        for start in range(0, total := chunk.size // TILE_WORDS, size):
            shape = (min(size, total - start), *_TILE_SHAPE)
            yield _Batch(
                Tensor(chunk.part(start * TILE_WORDS, 0).address, shape, _INT32), first + start
            )
        first += total


def _rows(tensor: Tensor, start: int, count: int) -> Tensor:
    each = tensor.size // tensor.shape[0]
    return tensor.part(start * each, 0)._replace(shape=(count, *tensor.shape[1:]))


def _tile_count(chunks: Sequence[Tensor]) -> int:
    return sum(chunk.size for chunk in chunks) // TILE_WORDS


class OperatorSweep:
    """Sweeps chunks that are whole tiles."""

    def __init__(self, device: Device, run: Callable[..., None]) -> None:
        self._device = device
        self._run = run
        self.gave_wrong_answers = False  # in their proof

    def _upload(self, arena: Arena, written: Tiled, tiles: int) -> tuple[Tensor, Tensor]:
        """Return the first tile and every tile's key, shaped to broadcast against each other."""
        [(_, words)] = written.words(TILE_WORDS)
        keys = np.repeat(written.keys(0, tiles), _ROW // 2)
        return (
            arena.from_host(words.view(_INT32).reshape(1, *_TILE_SHAPE)),
            arena.from_host(keys.view(_INT32).reshape(tiles, 1, _ROW)),
        )

    def _write(self, chunks: Sequence[Tensor], new: Tiled, descending: bool = False) -> None:
        with allocating(self._device) as arena:
            base, keys = self._upload(arena, new, _tile_count(chunks))
            batches = list(_batches(chunks, _MAX_BATCH))[:: -1 if descending else 1]
            for nth, (tiles, first) in enumerate(batches, 1):
                inputs = (base, _rows(keys, first, tiles.shape[0]))
                self._run("BitwiseXorTensor", *inputs, tiles, wait=nth % _MAX_QUEUED == 0)

    def _count_in_batches(
        self, chunks: Sequence[Tensor], old: Tiled, size: int, arena: Arena
    ) -> Array:
        base, keys = self._upload(arena, old, total := _tile_count(chunks))
        counts = arena.from_host(np.full((total, 1), np.nan, _FLOAT32))  # NaN until it is written
        expected = arena.empty((size, *_TILE_SHAPE), _INT32)
        differs = arena.empty(expected.shape, np.bool_)
        for nth, (tiles, first) in enumerate(_batches(chunks, size), 1):
            count = tiles.shape[0]
            right = _rows(expected, 0, count)
            self._run("BitwiseXorTensor", base, _rows(keys, first, count), right, wait=False)
            # aclnnEqual would convert to float32, and so miss the low bits.
            self._run("NeTensor", tiles, right, _rows(differs, 0, count), wait=False)
            flat = differs._replace(shape=(count, 2 * TILE_WORDS))
            summed = (flat, Axes((1,)), True, data_type(_FLOAT32), _rows(counts, first, count))
            self._run("ReduceSum", *summed, wait=nth % _MAX_QUEUED == 0 or first + count == total)
        return fetch(self._device, counts).ravel()

    def _count(self, chunks: Sequence[Tensor], old: Tiled) -> Array:
        """Return how many int32 differ in each tile. With little room, use smaller batches."""
        size = min(_MAX_BATCH, _tile_count(chunks))
        while True:
            arena = Arena(self._device)
            try:
                counts = self._count_in_batches(chunks, old, size, arena)
            except DeviceError as error:
                if error.cause != "out-of-memory" or size == 1:
                    raise
                arena.release()
                size //= 2
            else:
                arena.release()
                return counts

    def _verify(self, chunks: Sequence[Tensor], old: Tiled) -> MemoryErrors:
        counts, errors = self._count(chunks, old), MemoryErrors()
        bad = np.flatnonzero(counts != 0)
        places = [batch.tiles.address for batch in _batches(chunks, 1)] if bad.size else []
        for nth, index in enumerate(map(int, bad)):
            tile, found = Tensor(places[index], (TILE_WORDS,), np.dtype(np.uint64)), MemoryErrors()
            if nth < _MAX_DOWNLOADS:
                found = host_sweep.verify(self._device, tile, old, index * TILE_WORDS)
            # A word that is right when the host reads it was still read wrong once.
            errors = errors.plus(found or MemoryErrors(int(np.fmax(counts[index] // 2, 1))))
        return errors

    def _finds_a_planted_flip(self) -> bool:
        written = Tiled(*pattern.random(1))
        with allocating(self._device) as arena:
            chunk = arena.empty((2 * TILE_WORDS,), np.uint64)
            self._write([chunk], written)
            is_written = not host_sweep.verify(self._device, chunk, written)
            # The lowest bit, which a comparison in floating point would miss.
            word = chunk.part(TILE_WORDS + 12345, 1)
            self._device.upload(word, fetch(self._device, word) ^ np.uint64(1))
            return is_written and self._count([chunk], written).tolist() == [0, 1]

    @functools.cached_property
    def works(self) -> bool:
        """Whether this CANN has the operators, and they prove themselves on this chip."""
        try:
            works = self._finds_a_planted_flip()
            self.gave_wrong_answers = not works
        except Unavailable:
            works = False
        except DeviceError as error:
            if error.cause not in _NOT_OFFERED and error.code != PARAM_INVALID:
                raise
            works = False
        watchdog.trace(f"memory is swept {'on the device' if works else 'through the host'}")
        return works

    def sweep(
        self,
        chunks: Sequence[Tensor],
        old: Tiled | None,
        new: Tiled | None,
        descending: bool = False,
    ) -> MemoryErrors:
        errors = self._verify(chunks, old) if old else MemoryErrors()
        if new:
            self._write(chunks, new, descending)
        return errors
