"""Check that a small allocation holds test patterns, and that copies to and from it are exact."""

from __future__ import annotations

import numpy as np

from preflight.backends.base import host_sweep, pattern
from preflight.backends.base.protocol import Device, Tensor, allocating
from preflight.checks.support import large_memory
from preflight.checks.support.large_memory import MIB
from preflight.core import text
from preflight.core.errors import DeviceError
from preflight.core.finding import Finding, failed, passed
from preflight.core.options import Options

_PATTERN_BYTES = 8 * MIB
_ROUND_TRIP_BYTES = MIB
_CHUNK_WORDS = 1 << 15  # small, since fresh pages on the host would cost more than the test
_CACHES, _MAX_TESTED_BYTES = 4, 1 << 30


def _verify(device: Device, buffer: Tensor, written: pattern.Pattern, step: str) -> Finding | None:
    """Read back a chunk at a time, and compare every byte on the host."""
    first: tuple[int, int, int] | None = None
    bad_bytes = 0
    host_buffer = None
    for start, expected in written.words(buffer.size, chunk=_CHUNK_WORDS):
        if host_buffer is None:
            host_buffer = ~expected  # so that a copy that never happens cannot pass
        observed = host_buffer[: expected.size]
        device.download(buffer.part(start, expected.size), observed)
        if not np.array_equal(observed, expected):
            want, got = expected.view(np.uint8), observed.view(np.uint8)
            bad = np.flatnonzero(want != got)
            bad_bytes += bad.size
            first = first or (8 * start + int(bad[0]), int(want[bad[0]]), int(got[bad[0]]))
    if first is None:
        return None
    offset, wanted, seen = first
    summary = (
        f"{step}: {bad_bytes} of {buffer.nbytes} bytes wrong, first at offset {offset:#x}: "
        f"expected {wanted:#010b}, observed {seen:#010b}"
    )
    data = {"offset": offset, "expected": wanted, "observed": seen, "bad_bytes": bad_bytes}
    return failed("memory-fault", summary, data={"step": step, **data}, signature=summary)


def _test_buffer(device: Device, buffer: Tensor, seed: int) -> Finding | None:
    first = pattern.seeded(seed)
    for step, written in (("pattern", first), ("inverse pattern", first.inverse())):
        device.sweep([buffer], None, written)
        if fault := _verify(device, buffer, written, step):
            return fault
    # Upload words that the buffer never held, to detect an upload that does nothing.
    fresh = pattern.seeded(seed + buffer.size)
    target = buffer.part(0, _ROUND_TRIP_BYTES // 8)
    host_sweep.sweep(device, [target], None, fresh)
    return _verify(device, target, fresh, "host round trip")


def _past_the_cache(device: Device, options: Options) -> tuple[int, Finding | None]:
    """Test a buffer that is much larger than the cache. Return its size and any fault."""
    nbytes = min(_CACHES * device.cache_bytes(), _MAX_TESTED_BYTES)
    if nbytes > _PATTERN_BYTES:
        allowed = int(large_memory.allowed_bytes(device.occupancy(), options))
        nbytes = min(nbytes, allowed) // MIB * MIB
    if nbytes <= _PATTERN_BYTES:
        return 0, None
    with allocating(device) as arena:
        try:
            chunks, first = [arena.empty((nbytes // 8,), np.uint64)], pattern.random(options.seed)
        except DeviceError as error:
            if error.cause != "out-of-memory":  # `free-memory` judges how much must be free
                raise
            return 0, None
        device.sweep(chunks, None, first)
        errors = device.sweep(chunks, first, first.inverse())
        errors = errors.plus(device.sweep(chunks, first.inverse(), None))
    what = f"in {text.size(nbytes)}, bypassing the cache"
    return nbytes, large_memory.error_finding("memory-fault", what, errors) if errors else None


def run(device: Device, options: Options) -> Finding:
    with allocating(device) as arena:
        fault = _test_buffer(device, arena.empty((_PATTERN_BYTES // 8,), np.uint64), options.seed)
    tested, fault = (0, fault) if fault else _past_the_cache(device, options)
    nbytes = max(tested, _PATTERN_BYTES)
    return fault or passed(
        f"memory test passed ({text.size(nbytes)}); copies are exact", bytes=nbytes
    )
