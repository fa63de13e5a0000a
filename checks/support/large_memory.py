"""The large buffers of a check: their size, their allocation, and the errors found in them."""

from __future__ import annotations

from typing import Any

import numpy as np

from preflight.backends.base.pattern import MemoryErrors
from preflight.backends.base.protocol import Arena, Device, Tensor, allocating
from preflight.backends.base.sensors import optional
from preflight.backends.base.types import Occupancy
from preflight.core import metrics, text
from preflight.core.errors import DeviceError
from preflight.core.finding import Finding, failed
from preflight.core.options import Options

MIB = 1 << 20
_SHARE = 0.9
_MAX_SYSTEM_BYTES = 2048 * MIB
_LARGEST_CHUNK = 4096 * MIB  # makes the launch overhead small, yet meets the call's deadline
_USUAL_CHUNK = 256 * MIB
MIN_TIMED_BYTES = 32 * MIB  # the time of less work is mostly the driver's overhead
_FULL_SPEED_BYTES = 1024 * MIB  # far more than a GPU's cache, so more does not change the rate
_HEADROOM = 32 * MIB  # for the memory test's error counters and the driver
_OFFSETS_SHOWN = 4


def bytes_wanted(now: Occupancy, options: Options) -> tuple[int, int]:
    """Return the bytes that were requested, and the bytes that are safe to allocate.

    The host overcommits, so its memory needs a limit: an allocation there never fails.
    """
    if options.memory:
        asked = options.memory.of(now.free)
    else:
        asked = min(now.free / 4, _MAX_SYSTEM_BYTES) if now.system_memory else _SHARE * now.free
    return int(asked), int(min(asked, now.free * (_SHARE if now.system_memory else 1)))


def allowed_bytes(now: Occupancy, options: Options) -> float:
    """Return the limit for a check that needs only part of the free memory."""
    return min(options.memory.of(now.free) if options.memory else now.free, now.free / 2)


def coverage(nbytes: int, before: Occupancy) -> dict[str, float]:
    """Return the metrics that say how much memory a check has tested."""
    percent = round(100 * nbytes / max(before.free, 1))
    return {metrics.TESTED_BYTES: nbytes, metrics.TESTED_PERCENT: percent}


def is_shared(device: Device, if_unknown: bool = True) -> bool:
    """Tell whether other work may have slowed the device down. On a CPU it always may."""
    now = device.occupancy()
    users = sum(not holder.background for holder in now.holders or ())  # one is our own context
    if (modes := optional(device.sensors.modes)) and modes.is_virtual:
        return True
    is_unknown = now.holders is None
    return (is_unknown and if_unknown) or users > 1 or (now.system_memory and not users)


def rated_gb_per_s(device: Device) -> float | None:
    """Return the memory's theoretical rate. A partition may report that of the whole card."""
    modes, rated = optional(device.sensors.modes), device.copies.rated()
    return rated / 1e9 if rated and not (modes and modes.is_partition) else None


def rate_settings(device: Device, nbytes: int) -> dict[str, float]:
    """Return the settings of a rate that was measured on this many bytes."""
    return {
        metrics.SIZE: nbytes,
        metrics.SIZE_CLASS: min(1 << nbytes.bit_length() - 1, _FULL_SPEED_BYTES),
        # The limits on these rates are wide, so they apply even if the users cannot be listed.
        metrics.SHARED: int(is_shared(device, if_unknown=False)),
        metrics.TOO_SMALL: int(nbytes < MIN_TIMED_BYTES),
    }


def whole_mib(arena: Arena, nbytes: float) -> Tensor:
    """Allocate one buffer of 64-bit words. Its size is rounded down, but is at least 1 MiB."""
    return arena.empty((max(int(nbytes) // MIB, 1) * MIB // 8,), np.uint64)


def allocate(device: Device, arena: Arena, wanted: int) -> list[Tensor]:
    """Allocate up to `wanted` bytes in chunks. Halve the chunk size when an allocation fails."""
    chunks: list[Tensor] = []
    size = min(max(wanted // 16, _USUAL_CHUNK), _LARGEST_CHUNK)
    with allocating(device) as reserve:
        reserve.empty((_HEADROOM,), np.uint8)
        while size := min(size, wanted) // MIB * MIB:
            try:
                chunks.append(arena.empty((size // 8,), np.uint64))
                wanted -= size
            except DeviceError as error:
                if error.cause != "out-of-memory":
                    raise
                size //= 2
    return chunks


def error_finding(cause: str, what: str, errors: MemoryErrors, **more: Any) -> Finding:
    """Return a failure that lists the first bad offsets and the bad bits."""
    offsets = [8 * index for index, _ in errors.firsts]
    shown = ", ".join(f"{offset:#x}" for offset in offsets[:_OFFSETS_SHOWN])
    summary = (
        f"{what}: {text.pluralize(errors.words, 'bad read')} of 8 bytes, first at offset "
        f"{shown or 'unknown'}; bad bits {errors.bits:#018x}"
    )
    # The mask is text, since many readers of JSON round a number of 64 bits.
    data = {"bad_reads": errors.words, "offsets": offsets, "bad_bits": f"{errors.bits:#018x}"}
    if not errors.words:  # the operators that compare are wrong, which software can cause too
        counts = text.pluralize(errors.unconfirmed, "error count")
        summary = f"the device's own comparison gave {counts} that the host could not confirm"
        data.update(more, unconfirmed=errors.unconfirmed)
        return Finding("error", summary, "wrong-result", data=data, fails_if_peer_passes=True)
    return failed(cause, summary, data={**data, **more}, signature=f"{what} {errors}")
