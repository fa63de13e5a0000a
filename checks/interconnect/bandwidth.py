"""Check that copies within the device, and to and from the host, are exact. Warn if slow."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from typing import NamedTuple

from preflight.backends.base import host_sweep, pattern
from preflight.backends.base.pattern import MemoryErrors
from preflight.backends.base.protocol import Array, Device, Tensor, allocating
from preflight.backends.base.sensors import optional
from preflight.checks.support import large_memory
from preflight.checks.support.large_memory import MIB
from preflight.core import limits, metrics
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding, warned
from preflight.core.options import Options

_DEVICE_BYTES = 1024 * MIB  # far more than a GPU's cache
_SYSTEM_BYTES = 256 * MIB
_HOST_BYTES = 32 * MIB
_TRIES = 3
_COPIES = 4  # per try, so that the final wait is a small part of the time
_LANE_GB_PER_S = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.563}


class _Path(NamedTuple):
    """The measured speed and errors of one kind of copy."""

    name: str
    gb_per_s: float
    errors: MemoryErrors
    rated: float  # 0 where it is not known
    min_share: limits.Limit  # of `rated`
    cause: str

    def __str__(self) -> str:
        of = f" ({self.gb_per_s / self.rated:.0%} of its rating)" if self.rated else ""
        return f"{self.name} {self.gb_per_s:.1f} GB/s{of}"


def _tries(
    nbytes: int, copy: Callable[[], None], verify: Callable[[], MemoryErrors]
) -> tuple[float, MemoryErrors]:
    """Time a copy several times. Return the best rate in GB/s, and the errors.

    `verify` also overwrites the destination, so that one try cannot hide an error in another.
    """
    best, errors = 0.0, MemoryErrors()
    for _ in range(_TRIES):
        started = time.perf_counter()
        copy()
        best = max(best, nbytes / (time.perf_counter() - started) / 1e9)
        errors = errors.plus(verify())
    return best, errors


def _memory(device: Device, to: Tensor, source: Tensor, written: pattern.Pattern) -> _Path:
    """Measure copies within the device's memory."""
    device.sweep([source], None, written)
    device.sweep([to], None, written.inverse())
    rate, errors = _tries(
        2 * _COPIES * to.nbytes,
        lambda: device.copies.within(to, source, _COPIES),
        lambda: device.sweep([to], written, written.inverse()),
    )
    rated = (device.copies.rated() or 0) / 1e9
    return _Path("memory", rate, errors, rated, limits.MIN_MEMORY_COPY_OF_RATING, "memory-fault")


def _link(
    device: Device, to: Tensor, source: Tensor, host: Array, written: pattern.Pattern
) -> list[_Path]:
    """Measure copies to and from pinned host memory."""

    def verify_host(invert: bool = True) -> MemoryErrors:
        """Verify the host buffer, then fill it with the pattern or its inverse."""
        errors = MemoryErrors()
        for place, expected in written.words(host.size):
            part = host[place : place + expected.size]
            errors = errors.plus(host_sweep.compare(expected, part, place))
            part[:] = ~expected if invert else expected
        return errors

    verify_host()
    down = _tries(to.nbytes, lambda: device.download(source, host), verify_host)
    verify_host(invert=False)
    up = _tries(
        to.nbytes,
        lambda: device.upload(to, host),
        lambda: device.sweep([to], written, written.inverse()),
    )
    pcie = optional(device.sensors.pcie)
    rated = pcie.width * _LANE_GB_PER_S.get(pcie.most_generation or 0, 0) if pcie else 0
    return [
        _Path(name, *tried, rated, limits.MIN_HOST_COPY_OF_RATING, "link-fault")
        for name, tried in (("to the host", down), ("from the host", up))
    ]


def _measure(device: Device, options: Options) -> tuple[list[_Path], int]:
    """Return the result of each kind of copy, and the size of a copy in device memory."""
    now, written = device.occupancy(), pattern.random(options.seed)
    allowed = large_memory.allowed_bytes(now, options)
    nbytes = min(allowed / 2, _SYSTEM_BYTES if now.system_memory else _DEVICE_BYTES)
    with allocating(device) as arena:
        to, source = large_memory.whole_mib(arena, nbytes), large_memory.whole_mib(arena, nbytes)
        paths = [_memory(device, to, source, written)]
        words = min(to.size, _HOST_BYTES // 8)
        with contextlib.suppress(Unavailable), device.copies.pinned(words) as host:
            paths += _link(device, to.part(0, words), source.part(0, words), host, written)
    return paths, to.nbytes


def run(device: Device, options: Options) -> Finding:
    paths, nbytes = _measure(device, options)
    for path in paths:
        if path.errors:
            return large_memory.error_finding(path.cause, f"copies, {path.name}", path.errors)
    values = {path.name.replace(" ", "_") + "_gb_per_s": round(path.gb_per_s, 2) for path in paths}
    values.update(large_memory.rate_settings(device, nbytes))
    slow = [path for path in paths if path.gb_per_s < path.min_share.value * path.rated]
    if slow and not values[metrics.TOO_SMALL]:
        return warned("degraded", f"copies are slow: {', '.join(map(str, slow))}", metrics=values)
    return Finding("pass", f"copies are exact: {', '.join(map(str, paths))}", metrics=values)
