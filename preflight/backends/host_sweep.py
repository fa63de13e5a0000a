"""A sweep through the host, for a device that cannot run our kernels, and as a second opinion."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from preflight.backends.damage import KEPT, Damage
from preflight.backends.pattern import Pattern
from preflight.backends.protocol import Array, Device, Tensor


def compare(expected: Array, observed: Array, first: int) -> Damage:
    if np.array_equal(expected, observed):
        return Damage()
    wrong = expected ^ observed
    bad = np.flatnonzero(wrong)
    firsts = tuple((first + int(at), int(observed[at])) for at in bad[:KEPT])
    return Damage(bad.size, int(np.bitwise_or.reduce(wrong)), firsts)


def verify(device: Device, chunk: Tensor, pattern: Pattern, first: int = 0) -> Damage:
    damage = Damage()
    for place, expected in pattern.words(chunk.size, first):
        observed = ~expected  # so that a copy that never happens cannot pass
        device.download(chunk.part(place, expected.size), observed)
        damage = damage.plus(compare(expected, observed, first + place))
    return damage


def sweep(
    device: Device, chunks: Sequence[Tensor], old: Pattern | None, new: Pattern | None
) -> Damage:
    damage, first = Damage(), 0
    for chunk in chunks:
        if old:
            damage = damage.plus(verify(device, chunk, old, first))
        for place, words in new.words(chunk.size, first) if new else ():
            device.upload(chunk.part(place, words.size), words)
        first += chunk.size
    return damage
