"""Copies a pattern from one device to another, and verifies it there."""

from __future__ import annotations

import numpy as np

from preflight.backends.base import pattern
from preflight.backends.base.protocol import Device, Tensor, allocating
from preflight.checks.support import bad_words
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding, passed, skipped
from preflight.core.options import Options

_WORDS = 1 << 20


def _receive(receiver: Device, sender: Device, source: Tensor, written: pattern.Pattern) -> Finding:
    with allocating(receiver, receiver.copies.peer_allocator) as arena:
        try:
            to = arena.empty(source.shape, source.dtype)
            receiver.sweep([to], None, written.inverse())
            is_direct = receiver.copies.from_peer(to, sender.copies, source)
        except Unavailable as reason:
            return skipped(str(reason))
        if errors := receiver.sweep([to], written, None):
            return bad_words.finding("link-fault", "the copy", errors)
    return passed("exact").with_metrics(direct=is_direct)


def transfer(sender: Device, receiver: Device, options: Options) -> Finding:
    """Test the path from `sender` to `receiver`. This runs in a worker."""
    written = pattern.random(options.seed)
    sender.open()
    with allocating(sender, sender.copies.peer_allocator) as arena:
        source = arena.empty((_WORDS,), np.uint64)
        sender.sweep([source], None, written)
        receiver.open()
        finding = _receive(receiver, sender, source, written)
        sender.open()
    return finding
