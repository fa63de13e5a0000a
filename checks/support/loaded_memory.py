"""The memory test of the burn-in, which runs in short turns between or next to the GEMMs."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Sequence

from preflight.backends.base import pattern
from preflight.backends.base.gemm import Load
from preflight.backends.base.pattern import TILE_WORDS
from preflight.backends.base.protocol import Device, Tensor

_REST_SECONDS = 5.0


def _pieces(chunks: Sequence[Tensor], count: int) -> list[list[Tensor]]:
    """Cut chunks into at most `count` pieces of nearly equal size, in whole tiles."""
    size = math.ceil(sum(chunk.size for chunk in chunks) / TILE_WORDS / count) * TILE_WORDS
    pieces: list[list[Tensor]] = []
    room = 0
    for chunk in chunks:
        start = 0
        while start < chunk.size:
            if not room:
                pieces.append([])
                room = size
            pieces[-1].append(part := chunk.part(start, min(room, chunk.size - start)))
            start, room = start + part.size, room - part.size
    return pieces


class LoadedMemory:
    """Tests half of the memory, while the other half has to hold its pattern for seconds."""

    def __init__(self, device: Device, load: Load, chunks: Sequence[Tensor], seed: int) -> None:
        self._device, self._load = device, load
        self._patterns = (
            device.for_large_sweeps(pattern.random(seed + n)) for n in itertools.count()
        )
        cuts = [(chunk, chunk.size // TILE_WORDS // 2 * TILE_WORDS) for chunk in chunks]
        lower = [chunk.part(0, cut) for chunk, cut in cuts if cut]
        upper = [chunk.part(cut, chunk.size - cut) for chunk, cut in cuts]
        self._halves = [half for half in (lower, upper) if half]
        self.divide(1)

    def divide(self, count: int) -> None:
        """Let each later pass test one of `count` pieces of a half. This overwrites the memory."""
        self._pieces = [_pieces(half, count) for half in self._halves]
        self._next = [itertools.cycle(range(len(pieces))) for pieces in self._pieces]
        self._held = [[next(self._patterns) for _ in pieces] for pieces in self._pieces]
        for pieces, held in zip(self._pieces, self._held):
            for piece, written in zip(pieces, held):
                self._device.sweep(piece, None, written)

    def test(self, times: int) -> None:
        if not self._halves:
            return
        for _ in range(times):
            turn = int(time.monotonic() / _REST_SECONDS) % len(self._halves)
            held, nth = self._held[turn], next(self._next[turn])
            old, held[nth] = held[nth], next(self._patterns)
            self._load.sweep(self._pieces[turn][nth], old, held[nth])

    def verify(self) -> None:
        for pieces, held in zip(self._pieces, self._held):
            for piece, written in zip(pieces, held):
                self._load.sweep(piece, written, None)
