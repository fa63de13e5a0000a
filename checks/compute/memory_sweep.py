"""Test most of the free memory with four patterns. Each is written in full before it is read."""

from __future__ import annotations

import functools
import time
from dataclasses import replace

import numpy as np

from preflight.backends.base import host_sweep, pattern
from preflight.backends.base.memory_errors import MemoryErrors
from preflight.backends.base.protocol import Arena, Device, Tensor, allocating
from preflight.backends.base.types import Occupancy
from preflight.checks.support import bad_words
from preflight.core import text
from preflight.core.errors import DeviceError
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options

_MIB = 1 << 20
_SHARE = 0.9
_MAX_SYSTEM_BYTES = 2048 * _MIB
_LARGEST_CHUNK = 4096 * _MIB  # makes the launch overhead small, yet meets the call's deadline
_USUAL_CHUNK = 256 * _MIB
_HEADROOM = 32 * _MIB  # for the sweep's own tallies and the driver
_MIN_COVERAGE = 0.8  # warn if less than this share of the requested memory was tested
_SAMPLE_WORDS = 512


def _wanted(now: Occupancy, options: Options) -> tuple[int, int]:
    """Return the bytes that were requested, and the bytes that are safe to allocate.

    The host overcommits, so its memory needs a limit: an allocation there never fails.
    """
    if options.memory:
        asked = options.memory.of(now.free)
    else:
        asked = min(now.free / 4, _MAX_SYSTEM_BYTES) if now.system_memory else _SHARE * now.free
    return int(asked), int(min(asked, now.free * (_SHARE if now.system_memory else 1)))


def _allocate(device: Device, arena: Arena, wanted: int) -> list[Tensor]:
    """Allocate up to `wanted` bytes in chunks. Halve the chunk size when an allocation fails."""
    chunks: list[Tensor] = []
    size = min(max(wanted // 16, _USUAL_CHUNK), _LARGEST_CHUNK)
    with allocating(device) as reserve:
        reserve.empty((_HEADROOM,), np.uint8)
        while size := min(size, wanted) // _MIB * _MIB:
            try:
                chunks.append(arena.empty((size // 8,), np.uint64))
                wanted -= size
            except DeviceError as error:
                if error.cause != "out-of-memory":
                    raise
                size //= 2
    return chunks


def _sample(device: Device, chunks: list[Tensor], written: pattern.Pattern) -> MemoryErrors:
    """Verify the end of each chunk on the host, to detect a kernel that does nothing."""
    errors, end = MemoryErrors(), 0
    for chunk in chunks:
        end += chunk.size
        tail = chunk.part(chunk.size - _SAMPLE_WORDS, _SAMPLE_WORDS)
        errors = errors.plus(host_sweep.verify(device, tail, written, end - tail.size))
    return errors


def _alias(own_address: MemoryErrors, nbytes: int) -> str:
    """Describe address aliasing, if the bad words hold the addresses of other words.

    The difference must be too large for a flipped low bit to explain.
    """
    offsets = [(8 * index, seen) for index, seen in own_address.firsts]
    if len(offsets) > 1 and len({seen - offset for offset, seen in offsets}) == 1:
        offset, seen = offsets[0]
        if seen < nbytes and seen % 8 == 0 and (offset ^ seen).bit_length() > 12:
            return f". Offset {offset:#x} held the address of {seen:#x}, so the two may be aliased"
    return ""


def _sweep(device: Device, chunks: list[Tensor], seed: int) -> Finding:
    patterns = {
        "own address": pattern.OWN_ADDRESS,
        "inverse": pattern.OWN_ADDRESS.inverse(),
        "walking bit": pattern.walking_bit(seed),
        "random": pattern.random(seed),
    }
    order = list(map(device.for_large_sweeps, patterns.values()))
    nbytes = sum(chunk.nbytes for chunk in chunks)
    started = time.perf_counter()
    device.sweep(chunks, None, order[0])
    touched = time.perf_counter()
    # Each pass verifies one pattern and writes the next, which halves the number of passes.
    found = [device.sweep(chunks, old, new) for old, new in zip(order, [*order[1:], None])]
    rate = (2 * len(order) - 1) * nbytes / (time.perf_counter() - touched) / 1e9
    found[-1] = found[-1] or _sample(device, chunks, order[-1])

    data = {"bytes": nbytes, "first_touch_seconds": round(touched - started, 4)}
    if not any(found):
        summary = (
            f"memory test passed ({text.size(nbytes)}, {len(order)} patterns, {rate:.1f} GB/s)"
        )
        return passed(summary, **data).with_metrics(gb_per_s=round(rate, 2))
    total = functools.reduce(MemoryErrors.plus, found)
    failed_patterns = [name for name, errors in zip(patterns, found) if errors]
    what = f"in {text.size(nbytes)}, under {text.listed(failed_patterns)}"
    finding = bad_words.finding("memory-fault", what, total, patterns=failed_patterns, **data)
    return replace(finding, summary=finding.summary + _alias(found[0], nbytes))


def run(device: Device, options: Options) -> Finding:
    now = device.occupancy()
    asked, wanted = _wanted(now, options)
    with allocating(device) as arena:
        chunks = _allocate(device, arena, wanted)
        if not chunks:
            return failed(
                "out-of-memory", f"cannot allocate even 1 MiB, though {text.size(now.free)} is free"
            )
        finding = _sweep(device, chunks, options.seed)
    covered = sum(chunk.nbytes for chunk in chunks)
    finding.data.update(free_bytes=now.free, total_bytes=now.total)
    if finding.status == "pass" and covered < _MIN_COVERAGE * asked - _MIB:
        summary = f"{finding.summary}, but {text.size(asked)} was wanted"
        fix = "Free some of the device's memory, or lower --memory."
        return warned("out-of-memory", summary, fix, data=finding.data, metrics=finding.metrics)
    return finding
