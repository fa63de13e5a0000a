"""A copy from one device to another arrives whole. A claim of peer access proves nothing."""

from __future__ import annotations

import numpy as np

from preflight.backends import pattern
from preflight.backends.protocol import Device, allocating
from preflight.checks.support import damage as described
from preflight.finding import Finding, passed
from preflight.options import Options

_WORDS = 1 << 20


def run(sender: Device, receiver: Device, options: Options) -> Finding:
    written = pattern.random(options.seed)
    sender.open()
    with allocating(sender) as theirs:
        source = theirs.empty((_WORDS,), np.uint64)
        sender.sweep([source], None, written)
        receiver.open()
        with allocating(receiver) as ours:
            to = ours.empty((_WORDS,), np.uint64)
            receiver.sweep([to], None, written.inverse())
            is_direct = receiver.copies.from_peer(to, sender.copies, source)
            damage = receiver.sweep([to], written, None)
        sender.open()
    if damage:
        return described.finding("link-fault", "the copy", damage)
    return passed("exact", direct=is_direct)
