"""What a sweep of memory found."""

from __future__ import annotations

from typing import NamedTuple

KEPT = 8  # how many bad words are recorded individually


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
