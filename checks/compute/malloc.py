"""Check that a small allocation holds test patterns, and that copies to and from it are exact."""

from __future__ import annotations

import numpy as np

from preflight.backends.base import host_sweep, pattern
from preflight.backends.base.protocol import Device, Tensor, allocating
from preflight.core import text
from preflight.core.finding import Finding, failed, passed
from preflight.core.options import Options

_PATTERN_BYTES = 8 << 20
_ROUND_TRIP_BYTES = 1 << 20


def _verify(device: Device, buffer: Tensor, written: pattern.Pattern, step: str) -> Finding | None:
    """Read back a chunk at a time, and compare every byte on the host."""
    first: tuple[int, int, int] | None = None
    bad_bytes = 0
    host_buffer = None
    for start, expected in written.words(buffer.size):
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


def run(device: Device, options: Options) -> Finding:
    with allocating(device) as arena:
        fault = _test_buffer(device, arena.empty((_PATTERN_BYTES // 8,), np.uint64), options.seed)
    summary = f"memory test passed ({text.size(_PATTERN_BYTES)}); copies are exact"
    return fault or passed(summary, bytes=_PATTERN_BYTES)
