"""The burn-in's memory test, when one pass over a half would take too long."""

from types import SimpleNamespace

import numpy as np
import pytest

from preflight.backends.base.pattern import TILE_WORDS
from preflight.backends.base.protocol import Tensor
from preflight.checks.support import loaded_memory


@pytest.mark.parametrize("count", [1, 3, 7, 100])
def test_short_turns_reach_every_tile_with_the_pattern_that_it_holds(monkeypatch, count):
    held, turns = {}, []

    def sweep(chunks, old, new):
        tiles = [c.address + 8 * at for c in chunks for at in range(0, c.size, TILE_WORDS)]
        assert old is None or [held[tile] for tile in tiles] == [
            (old, n) for n in range(len(tiles))
        ]
        held.update({tile: (new, n) for n, tile in enumerate(tiles) if new})
        turns.append(tiles)

    sizes = (16, 9, 1)
    chunks = [
        Tensor(n << 40, (size * TILE_WORDS,), np.dtype(np.uint64)) for n, size in enumerate(sizes)
    ]
    device = SimpleNamespace(sweep=sweep, for_large_sweeps=lambda pattern: pattern)
    memory = loaded_memory.LoadedMemory(device, device, chunks, seed=1)
    memory.divide(count)
    turns.clear()
    for now in (0, 5):
        monkeypatch.setattr(loaded_memory, "time", SimpleNamespace(monotonic=lambda now=now: now))
        memory.test(count)
    assert len({tile for tiles in turns for tile in tiles}) == sum(sizes)
    assert max(map(len, turns)) == -(-14 // count)
    turns.clear()
    memory.verify()
    assert sum(map(len, turns)) == sum(sizes)
