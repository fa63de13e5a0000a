"""Tests an NPU's memory with aclnn operators, so that almost nothing is copied to the host.

The operators cannot compute a `Pattern`: only xor and comparison of int32 run on every chip's AI
Core. So each tile of memory is one uploaded tile, xor a key of its own.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from preflight.backends.ascend.aclnn import Axes, data_type
from preflight.backends.ascend.errors import PARAM_INVALID
from preflight.backends.base import host_sweep, pattern
from preflight.backends.base.pattern import TILE_WORDS, MemoryErrors, Tiled
from preflight.backends.base.protocol import Arena, Array, Device, Tensor, allocating, fetch
from preflight.core.errors import DeviceError, Unavailable
from preflight.process import watchdog

_INT32, _FLOAT32 = np.dtype(np.int32), np.dtype(np.float32)
_ROW = 64  # a key is repeated to this many int32, so that its broadcast moves whole blocks
_TILE_SHAPE = (2 * TILE_WORDS // _ROW, _ROW)
_MAX_BATCH = 64  # tiles in one launch; comparing them needs over twice as much scratch memory
_MAX_QUEUED = 8  # batches, so that one wait stays far under its deadline on a slow chip too
_MAX_CONFIRMED = 32  # bad tiles in one pass that the host confirms; the others are only counted
_NOT_OFFERED = ("library-missing", "arch-unsupported", "out-of-memory")
_UNCONFIRMED = MemoryErrors(unconfirmed=1)

_Result = TypeVar("_Result")


class _Batch(NamedTuple):
    """Tiles that lie next to each other."""

    tiles: Tensor
    first: int  # the index of the first tile in the whole test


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


def _slot_length(counts: int) -> int:
    """Return the space for a batch's counts, in float32.

    CANN may use 32 bytes past the end of a buffer's last block of 32. The next buffer must start
    on a multiple of 64 bytes.
    """
    padded = 32 * math.ceil(counts * _FLOAT32.itemsize / 32) + 32
    return 64 * math.ceil(padded / 64) // _FLOAT32.itemsize


def _as_errors(count: float) -> MemoryErrors:
    """Convert a tile's count of wrong int32. A value such as NaN says nothing about the memory."""
    if not (1 <= count <= 2 * TILE_WORDS and count == int(count)):
        return _UNCONFIRMED
    return MemoryErrors(max(int(count) // 2, 1))


class OperatorMemoryTest:
    """Tests chunks that consist of whole tiles."""

    def __init__(self, device: Device, run: Callable[..., None]) -> None:
        self._device = device
        self._run = run
        self.gave_wrong_answers = False  # in the self-test of the operators

    def _upload(self, arena: Arena, written: Tiled, tiles: int) -> tuple[Tensor, Tensor]:
        """Return the first tile and every tile's key, shaped to broadcast against each other."""
        [(_, words)] = written.words(TILE_WORDS)
        keys = np.repeat(written.keys(0, tiles), _ROW // 2)
        return (
            arena.from_host(words.view(_INT32).reshape(1, *_TILE_SHAPE)),
            arena.from_host(keys.view(_INT32).reshape(tiles, 1, _ROW)),
        )

    def _write(self, chunks: Sequence[Tensor], new: Tiled, descending: bool, arena: Arena) -> None:
        base, keys = self._upload(arena, new, _tile_count(chunks))
        batches = list(_batches(chunks, _MAX_BATCH))
        if descending:
            batches.reverse()
        for nth, (tiles, first) in enumerate(batches, 1):
            inputs = (base, _rows(keys, first, tiles.shape[0]))
            self._run("BitwiseXorTensor", *inputs, tiles, wait=nth % _MAX_QUEUED == 0)

    def _count_in_batches(
        self, chunks: Sequence[Tensor], old: Tiled, size: int, arena: Arena
    ) -> Array:
        base, keys = self._upload(arena, old, _tile_count(chunks))
        batches, slot = list(_batches(chunks, size)), _slot_length(size)
        # A count is NaN until it is written.
        slots = arena.from_host(np.full((len(batches), slot), np.nan, _FLOAT32))
        expected = arena.empty((size, *_TILE_SHAPE), _INT32)
        differs = arena.empty(expected.shape, np.bool_)
        for nth, (tiles, first) in enumerate(batches, 1):
            count = tiles.shape[0]
            right = _rows(expected, 0, count)
            self._run("BitwiseXorTensor", base, _rows(keys, first, count), right, wait=False)
            # aclnnEqual would convert to float32, and so miss the low bits.
            self._run("NeTensor", tiles, right, _rows(differs, 0, count), wait=False)
            flat = differs._replace(shape=(count, 2 * TILE_WORDS))
            sums = _rows(slots, nth - 1, 1)._replace(shape=(count, 1))
            summed = (flat, Axes((1,)), True, data_type(_FLOAT32), sums)
            self._run("ReduceSum", *summed, wait=nth % _MAX_QUEUED == 0 or nth == len(batches))
        filled = zip(fetch(self._device, slots), batches)
        return np.concatenate([counts[: batch.tiles.shape[0]] for counts, batch in filled])

    def _in_largest_batches(self, size: int, work: Callable[[int, Arena], _Result]) -> _Result:
        """Call `work` with a batch size. Halve that while the device has too little memory."""
        while True:
            arena = Arena(self._device)
            try:
                result = work(size, arena)
            except DeviceError as error:
                if error.cause != "out-of-memory" or size == 1:
                    raise
                arena.release()
                size //= 2
            else:
                arena.release()
                return result

    def _count(self, chunks: Sequence[Tensor], old: Tiled) -> Array:
        """Return how many int32 differ in each tile."""
        count = functools.partial(self._count_in_batches, chunks, old)
        return self._in_largest_batches(min(_MAX_BATCH, _tile_count(chunks)), count)

    def _verify(self, chunks: Sequence[Tensor], old: Tiled) -> MemoryErrors:
        """Count the errors on the device, and confirm them on the host."""
        counts, errors = self._count(chunks, old), MemoryErrors()
        bad = np.flatnonzero(counts != 0)
        places = [batch.tiles.address for batch in _batches(chunks, 1)] if bad.size else []
        confirmed, doubtful = 0, []
        for index in map(int, bad):
            tile = Tensor(places[index], (TILE_WORDS,), np.dtype(np.uint64))
            if confirmed == _MAX_CONFIRMED:
                errors = errors.plus(_as_errors(counts[index]))
            elif found := host_sweep.verify(self._device, tile, old, index * TILE_WORDS):
                errors, confirmed = errors.plus(found), confirmed + 1
            else:
                doubtful.append(index)
        if not doubtful:
            return errors
        # The host read these tiles correctly. If a count repeats exactly, the operators are wrong.
        # If it does not, the device read a word wrong once, which is an intermittent memory fault.
        again = self._count(chunks, old)
        for index in doubtful:
            repeats = again[index] == counts[index]
            errors = errors.plus(_UNCONFIRMED if repeats else _as_errors(counts[index]))
        return errors

    def _counts_injected_flips(self, size: int, arena: Arena) -> bool:
        """Test the operators on a full batch and a short one, as a memory test uses both."""
        written = Tiled(*pattern.random(1))
        chunk = arena.empty(((size + 1) * TILE_WORDS,), np.uint64)
        # Descending, so that a write past the end of the full batch would corrupt the short one.
        self._write([chunk], written, True, arena)
        last_two = chunk.part((size - 1) * TILE_WORDS, 2 * TILE_WORDS)
        if host_sweep.verify(self._device, last_two, written, (size - 1) * TILE_WORDS):
            return False
        flips = [1 + tile % 3 for tile in range(size + 1)]
        for tile, count in enumerate(flips):
            start = tile * TILE_WORDS + 12345
            [(_, words)] = written.words(count, start)
            # The lowest bit, which a comparison in floating point would miss.
            self._device.upload(chunk.part(start, count), words ^ np.uint64(1))
        return bool(self._count_in_batches([chunk], written, size, arena).tolist() == flips)

    @functools.cached_property
    def works(self) -> bool:
        """Whether this CANN has the operators, and they pass a self-test on this chip."""
        try:
            works = self._in_largest_batches(_MAX_BATCH, self._counts_injected_flips)
            self.gave_wrong_answers = not works
        except Unavailable:
            works = False
        except DeviceError as error:
            if error.cause not in _NOT_OFFERED and error.code != PARAM_INVALID:
                raise
            works = False
        watchdog.trace(f"memory is tested {'on the device' if works else 'through the host'}")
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
            with allocating(self._device) as arena:
                self._write(chunks, new, descending, arena)
        return errors
