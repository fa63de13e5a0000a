"""The counts of bad words that the lanes of a kernel keep in device memory."""

from __future__ import annotations

import numpy as np

from preflight.backends.base import pattern
from preflight.backends.base.memory_errors import KEPT, MemoryErrors
from preflight.backends.base.protocol import Arena, Device, Tensor, fetch

_TALLY_WORDS = 4  # pf_tally


class Tallies:
    """An error flag, and then one tally for each lane."""

    def __init__(self, device: Device, arena: Arena, lanes: int) -> None:
        self._device = device
        self.tensor: Tensor = arena.empty((1 + lanes, _TALLY_WORDS), np.uint64)
        device.sweep([self.tensor], None, pattern.ZEROS)

    def errors(self) -> MemoryErrors:
        """Combine the counts of all lanes. The kernels must have ended."""
        if not fetch(self._device, self.tensor.part(0, 1))[0]:
            return MemoryErrors()
        tallies = fetch(self._device, self.tensor)[1:]
        words, bits, first, observed = tallies[tallies[:, 0] > 0].T
        firsts = tuple((int(first[lane]), int(observed[lane])) for lane in np.argsort(first)[:KEPT])
        # A flag with no tally still counts as one bad word, since it is in the same memory.
        return MemoryErrors(max(int(words.sum()), 1), int(np.bitwise_or.reduce(bits)), firsts)
