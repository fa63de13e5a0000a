"""The patterns of a memory test, and the errors that it finds.

native/sweep.h computes the same patterns on a device.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ALL_BITS = 2**64 - 1
_ODD = 0x9E3779B97F4A7C15  # so that no two addresses get the same word
TILE_WORDS = 1 << 17  # 1 MiB, which stays in the host's cache

Words = Iterator[tuple[int, NDArray[np.uint64]]]

KEPT = 8  # how many bad words are recorded individually


class Pattern(NamedTuple):
    """A formula for the value of each 64-bit word of memory.

    With x = start + index * step, the word is `x & keep ^ x >> 32 & scramble ^ walk << x % 64 ^
    flip`.
    """

    start: int = 0
    step: int = 0
    keep: int = ALL_BITS
    scramble: int = 0
    walk: int = 0
    flip: int = 0

    def inverse(self) -> Pattern:
        return self._replace(flip=self.flip ^ ALL_BITS)

    def words(self, count: int, first: int = 0, chunk: int = TILE_WORDS) -> Words:
        """Yield (offset, words) in chunks, from index `first`. All chunks share one buffer."""
        ramp = np.arange(min(count, chunk), dtype=np.uint64)
        ramp *= np.uint64(self.step)
        x = np.empty_like(ramp)
        for offset in range(0, count, chunk):
            np.add(ramp, np.uint64(self.start + (first + offset) * self.step & ALL_BITS), out=x)
            terms: list[Any] = [np.uint64(self.flip)] if self.flip else []
            if self.scramble:
                terms.append(x >> np.uint64(32) & np.uint64(self.scramble))
            if self.walk:
                terms.append(np.uint64(self.walk) << (x & np.uint64(63)))
            if self.keep != ALL_BITS:
                x &= np.uint64(self.keep)
            for term in terms:
                x ^= term
            yield offset, x[: count - offset]


class Tiled(Pattern):
    """A pattern whose tiles all equal the first, xor a key of their own.

    The key is chosen so that each tile starts as it does in the plain pattern. For a word's own
    address and for the walking bit, every word is then the same as there.
    """

    def keys(self, first: int, count: int) -> NDArray[np.uint64]:
        """Return the keys of `count` tiles, from tile `first`."""
        starts = Pattern(*self)._replace(step=self.step * TILE_WORDS & ALL_BITS)
        [(_, origin)] = starts.words(1)
        return np.concatenate([words ^ origin for _, words in starts.words(count, first)])

    def words(self, count: int, first: int = 0, chunk: int = TILE_WORDS) -> Words:
        offset = 0
        while offset < count:
            tile, start = divmod(first + offset, TILE_WORDS)
            [(_, words)] = super().words(min(count - offset, TILE_WORDS - start, chunk), start)
            yield offset, words ^ self.keys(tile, 1)
            offset += words.size


ZEROS = Pattern()
OWN_ADDRESS = Pattern(step=8)


def seeded(seed: int) -> Pattern:
    """Return a pattern in which all words differ, and which is cheap to compute on the host."""
    return Pattern(seed * _ODD & ALL_BITS, _ODD)


def random(seed: int) -> Pattern:
    return seeded(seed)._replace(scramble=ALL_BITS)


def walking_bit(seed: int) -> Pattern:
    return Pattern(seed % 64, 1, keep=0, walk=1)


class MemoryErrors(NamedTuple):
    """The 64-bit words that were read wrong. It is false if there were none."""

    words: int = 0  # how many were read wrong
    bits: int = 0  # a mask of the bits that were wrong in any of them
    firsts: tuple[tuple[int, int], ...] = ()  # (index, what was read), the lowest first
    # How many of the device's error counts the host could not confirm.
    unconfirmed: int = 0

    def __bool__(self) -> bool:
        return self.words > 0 or self.unconfirmed > 0

    def plus(self, other: MemoryErrors) -> MemoryErrors:
        firsts = sorted(dict((*other.firsts, *self.firsts)).items())[:KEPT]
        words, unconfirmed = self.words + other.words, self.unconfirmed + other.unconfirmed
        return MemoryErrors(words, self.bits | other.bits, tuple(firsts), unconfirmed)
