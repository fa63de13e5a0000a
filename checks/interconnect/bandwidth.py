"""Check that copies within the device, and to and from the host, are exact. Warn if slow."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from preflight.backends.base import host_sweep, pattern
from preflight.backends.base.pattern import MemoryErrors, Pattern
from preflight.backends.base.protocol import Array, Device, Tensor, allocating
from preflight.backends.base.sensors import optional
from preflight.checks.support import large_memory, slowness
from preflight.checks.support.large_memory import MIB
from preflight.core import comparison, limits, metrics
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding
from preflight.core.options import Options
from preflight.host import pci

_DEVICE_BYTES = 1024 * MIB  # far more than a GPU's cache
_SYSTEM_BYTES = 256 * MIB
_HOST_BYTES = 32 * MIB
_TRIES = 3
_TIMED_COPIES = 3  # in each try, after one that is not timed
_FIX_MEMORY = (
    "Check the device's clock settings, power and cooling. Copies are correct, but are slower."
)
_FIX_LINK = "Reseat the card and its riser, and check the slot. Copies are correct, but are slower."


class _Path(NamedTuple):
    """The measured speed and errors of one kind of copy."""

    name: str
    gb_per_s: float
    errors: MemoryErrors
    rated: float | None = None

    @property
    def metric(self) -> str:
        return f"{self.name.replace(' ', '_')}_{metrics.TRANSFER}"

    def is_under(self, limit: limits.Limit) -> bool:
        return self.gb_per_s < limit.value * (self.rated or 0)

    def __str__(self) -> str:
        of = f" ({self.gb_per_s / self.rated:.0%} of its theoretical peak)" if self.rated else ""
        return f"{self.name} {self.gb_per_s:.1f} GB/s{of}"


class _Measured(NamedTuple):
    """The copies in device memory, or those over the link to the host."""

    paths: list[_Path]
    slow: list[_Path]
    slowed_by: str | None
    is_path_known: bool | None = None


def _rate(nbytes: int, seconds: float) -> float:
    return _TIMED_COPIES * nbytes / max(seconds, 1e-9) / 1e9


def _tries(
    device: Device, nbytes: int, copy: Callable[[int], None], verify: Callable[[], MemoryErrors]
) -> tuple[float, MemoryErrors]:
    """Time copies several times. Return the best rate in GB/s, and the errors.

    `verify` also overwrites the destination, so that one try cannot hide an error in another.
    """
    best, errors = 0.0, MemoryErrors()
    for _ in range(_TRIES):
        copy(1)  # so that the device is not waiting for the host when its clock starts
        best = max(best, _rate(nbytes, device.copies.timed(lambda: copy(_TIMED_COPIES))))
        errors = errors.plus(verify())
    return best, errors


def _memory(device: Device, to: Tensor, source: Tensor, written: Pattern) -> _Measured:
    """Judge the better of two rates, since on some chips the driver's copy is far from the peak."""
    device.sweep([source], None, written)
    device.sweep([to], None, written.inverse())
    copy = functools.partial(device.copies.within, to, source)
    tried = _tries(
        device, 2 * to.nbytes, copy, lambda: device.sweep([to], written, written.inverse())
    )
    rated = large_memory.rated_gb_per_s(device)
    paths = [_Path("memory", *tried, rated)]
    if by_kernel := optional(device.copies.by_kernel, source, written, _TIMED_COPIES):
        paths.append(_Path("kernel", _rate(2 * source.nbytes, by_kernel[0]), by_kernel[1], rated))
    is_slow = all(path.is_under(limits.MIN_MEMORY_COPY_OF_RATING) for path in paths)
    return _Measured(paths, paths if is_slow else [], slowness.read(device.sensors).reason())


def _host_copies(
    device: Device, to: Tensor, source: Tensor, host: Array, written: Pattern
) -> list[_Path]:
    def verify_host(invert: bool = True) -> MemoryErrors:
        """Verify the host buffer, then fill it with the pattern or its inverse."""
        errors = MemoryErrors()
        for place, expected in written.words(host.size):
            part = host[place : place + expected.size]
            errors = errors.plus(host_sweep.compare(expected, part, place))
            part[:] = ~expected if invert else expected
        return errors

    def download(times: int) -> None:
        for _ in range(times):
            device.copies.to_host(host, source)

    def upload(times: int) -> None:
        for _ in range(times):
            device.copies.from_host(to, host)

    verify_host()
    down = _tries(device, to.nbytes, download, verify_host)
    verify_host(invert=False)
    up = _tries(device, to.nbytes, upload, lambda: device.sweep([to], written, written.inverse()))
    return [_Path("to the host", *down), _Path("from the host", *up)]


def _link(device: Device, to: Tensor, source: Tensor, written: Pattern) -> _Measured:
    """Rate the link by what it was built for, so that one with lost lanes falls short."""
    address = device.sensors.pci_address or ""
    with pci.near(address) as is_near, device.copies.pinned(to.size) as host:
        paths = _host_copies(device, to, source, host, written)
    link, narrowest = optional(device.sensors.pcie), pci.narrowest_gb_per_s(address)
    rated = pci.link_gb_per_s(link.most_width, link.most_generation) if link else 0
    rated = min(rated, narrowest or rated)
    if max(path.gb_per_s for path in paths) <= rated:  # or it is another link, as on a GH200
        paths = [path._replace(rated=rated) for path in paths]
    is_known = is_near and narrowest is not None
    limit = limits.MIN_HOST_COPY_OF_RATING if is_known else limits.MIN_HIDDEN_HOST_COPY_OF_RATING
    slow = [path for path in paths if path.is_under(limit)]
    return _Measured(paths, slow, slowness.of_link(link), is_known)


def _measure(device: Device, options: Options) -> tuple[_Measured, _Measured, int]:
    """Return the copies in memory and over the link, and the size of the former."""
    now, written = device.occupancy(), device.for_large_sweeps(pattern.random(options.seed))
    allowed = large_memory.allowed_bytes(now, options)
    nbytes = min(allowed / 2, _SYSTEM_BYTES if now.system_memory else _DEVICE_BYTES)
    with allocating(device) as arena:
        to, source = large_memory.whole_mib(arena, nbytes), large_memory.whole_mib(arena, nbytes)
        memory, link = _memory(device, to, source, written), _Measured([], [], None)
        words = min(to.size, _HOST_BYTES // 8)
        with contextlib.suppress(Unavailable):
            link = _link(device, to.part(0, words), source.part(0, words), written)
    return memory, link, to.nbytes


def run(device: Device, options: Options) -> Finding:
    memory, link, nbytes = _measure(device, options)
    for cause, measured in (("memory-fault", memory), ("link-fault", link)):
        for path in measured.paths:
            if path.errors:
                return large_memory.error_finding(cause, f"copies, {path.name}", path.errors)
    paths = [*memory.paths, *link.paths]
    values: dict[str, float | None] = {path.metric: round(path.gb_per_s, 2) for path in paths}
    values.update(large_memory.rate_settings(device, nbytes))
    values[metrics.PATH_KNOWN] = None if link.is_path_known is None else int(link.is_path_known)
    unrated = "preflight knows no peak for this kind of device"
    finding = Finding(
        "pass",
        f"copies are exact: {', '.join(map(str, paths))}",
        metrics=values,
        expected={path.metric: path.rated for path in paths},
        note=slowness.not_judged(slowness.why_not_judged(values) if paths[0].rated else unrated),
        slowed_by="; ".join(filter(None, (link.slowed_by, memory.slowed_by))) or None,
    )
    slow = [each for each in (memory, link) if each.slow]
    if not slow or slowness.why_not_judged(values):
        return finding
    summary = f"copies are slow: {', '.join(str(path) for each in slow for path in each.slow)}"
    summary = comparison.with_reason(summary, "; ".join(filter(None, (s.slowed_by for s in slow))))
    fix = _FIX_MEMORY if memory.slow else _FIX_LINK
    return replace(finding, status="warn", cause="degraded", summary=summary, fix=fix)
