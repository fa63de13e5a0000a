"""A memory test that runs on the host, through uploads and downloads.

It is for devices that cannot run our kernels, and cross-checks those that can.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from preflight.backends.base.pattern import KEPT, MemoryErrors, Pattern
from preflight.backends.base.protocol import Array, Device, Tensor


def compare(expected: Array, observed: Array, first: int) -> MemoryErrors:
    """Return the words that differ. `first` is the index of the first word of the arrays."""
    if np.array_equal(expected, observed):
        return MemoryErrors()
    wrong = expected ^ observed
    bad = np.flatnonzero(wrong)
    firsts = tuple((first + int(at), int(observed[at])) for at in bad[:KEPT])
    return MemoryErrors(bad.size, int(np.bitwise_or.reduce(wrong)), firsts)


def verify(device: Device, chunk: Tensor, pattern: Pattern, first: int = 0) -> MemoryErrors:
    """Download a chunk, and compare it with a pattern."""
    errors = MemoryErrors()
    for start, expected in pattern.words(chunk.size, first):
        observed = ~expected  # so that a copy that never happens cannot pass
        device.download(chunk.part(start, expected.size), observed)
        errors = errors.plus(compare(expected, observed, first + start))
    return errors


def sweep(
    device: Device, chunks: Sequence[Tensor], old: Pattern | None, new: Pattern | None
) -> MemoryErrors:
    """Verify `old` and write `new`, as `Device.sweep` describes."""
    errors, first = MemoryErrors(), 0
    for chunk in chunks:
        if old:
            errors = errors.plus(verify(device, chunk, old, first))
        if new:
            for start, words in new.words(chunk.size, first):
                device.upload(chunk.part(start, words.size), words)
        first += chunk.size
    return errors
