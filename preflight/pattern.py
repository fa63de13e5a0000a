"""The memory pattern on the host. native/arithmetic.h computes the same words on a device."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

ALL_BITS = 2**64 - 1
_MULTIPLIER = 0x9E3779B97F4A7C15
_CHUNK_WORDS = 1 << 17  # 1 MiB, which stays in the host's cache


def words(seed: int, count: int, flip: int = 0) -> Iterator[tuple[int, NDArray[np.uint64]]]:
    """Yield the pattern as (first index, words). Each chunk overwrites the last."""
    ramp = np.arange(min(count, _CHUNK_WORDS), dtype=np.uint64)
    ramp *= np.uint64(_MULTIPLIER)
    chunk = np.empty_like(ramp)
    for start in range(0, count, _CHUNK_WORDS):
        np.add(ramp, np.uint64((seed + start) * _MULTIPLIER & ALL_BITS), out=chunk)
        if flip:
            chunk ^= np.uint64(flip)
        yield start, chunk[: count - start]
