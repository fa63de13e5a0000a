"""Copies a pattern from one device to another, times that, and verifies it there."""

from __future__ import annotations

from preflight.backends.base import pattern
from preflight.backends.base.protocol import Device, Tensor, allocating
from preflight.checks.support import large_memory
from preflight.checks.support.large_memory import MIB, MIN_TIMED_BYTES
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding, passed, skipped
from preflight.core.options import Options

_BYTES = 256 * MIB
_TRIES = 2  # the first may have to map the memory
_allowed_bytes: dict[Device, int] = {}  # cached, since a device is in many pairs


def _receive(receiver: Device, sender: Device, source: Tensor, written: pattern.Pattern) -> Finding:
    copies, seconds = receiver.copies, []
    with allocating(receiver, copies.peer_allocator) as arena:
        to = arena.empty(source.shape, source.dtype)
        with copies.peer_access(sender.copies) as is_direct:
            receiver.sweep([to], None, written.inverse())
            for _ in range(_TRIES):
                seconds.append(copies.from_peer(to, sender.copies, source))
                if errors := receiver.sweep([to], written, written.inverse()):
                    return large_memory.error_finding("link-fault", "the copy", errors)
            # NCCL reads from a kernel, which does not use the copy engines.
            may_read = is_direct and copies.kernels_read_peers
            if may_read and (errors := receiver.sweep([source], written, None)):
                return large_memory.error_finding("link-fault", "a kernel's reads", errors)
    rate = to.nbytes / max(min(seconds), 1e-9) / 1e9 if to.nbytes >= MIN_TIMED_BYTES else None
    own_link = is_direct and copies.has_own_link(sender.copies)
    return passed("exact").with_metrics(direct=is_direct, own_link=own_link, gb_per_s=rate)


def transfer(sender: Device, receiver: Device, options: Options) -> Finding:
    """Test the path from `sender` to `receiver`. This runs in a worker."""
    nbytes, plain = _BYTES, pattern.random(options.seed)
    fastest = []
    for end in (receiver, sender):
        end.open()
        fastest.append(end.for_large_sweeps(plain))
        if end not in _allowed_bytes:
            _allowed_bytes[end] = int(large_memory.allowed_bytes(end.occupancy(), options))
        nbytes = min(nbytes, _allowed_bytes[end])
    written = fastest[0] if type(fastest[0]) is type(fastest[1]) else plain
    with allocating(sender, sender.copies.peer_allocator) as arena:
        source = large_memory.whole_mib(arena, nbytes)
        sender.sweep([source], None, written)
        receiver.open()
        try:
            finding = _receive(receiver, sender, source, written)
        except Unavailable as reason:
            finding = skipped(str(reason))
        sender.open()
    return finding
