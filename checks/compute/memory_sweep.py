"""Test most of the free memory with six patterns. Each is written in full before it is read."""

from __future__ import annotations

import functools
import time
from dataclasses import replace

from preflight.backends.base import host_sweep, pattern
from preflight.backends.base.pattern import MemoryErrors
from preflight.backends.base.protocol import Device, Tensor, allocating
from preflight.checks.support import large_memory
from preflight.core import limits, metrics, text
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options

_SAMPLE_WORDS = 512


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


def _test_patterns(device: Device, chunks: list[Tensor], seed: int) -> Finding:
    patterns = {
        "own address": pattern.OWN_ADDRESS,
        "inverse": pattern.OWN_ADDRESS.inverse(),
        "walking bit": pattern.walking_bit(seed),
        "random": pattern.random(seed),
        "inverse random": pattern.random(seed).inverse(),
        "second random": pattern.random(~seed),
    }
    order = list(map(device.for_large_sweeps, patterns.values()))
    nbytes = sum(chunk.nbytes for chunk in chunks)
    started = time.perf_counter()
    device.sweep(chunks, None, order[0])
    touched = time.perf_counter()
    found: list[MemoryErrors] = []

    def run_passes() -> None:
        """Each pass verifies one pattern and writes the next, which halves their number."""
        for nth, (old, new) in enumerate(zip(order, [*order[1:], None])):
            found.append(device.sweep(chunks, old, new, descending=nth % 2 == 1))

    rate = (2 * len(order) - 1) * nbytes / max(device.copies.timed(run_passes), 1e-9) / 1e9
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
    finding = large_memory.error_finding(
        "memory-fault", what, total, patterns=failed_patterns, **data
    )
    return replace(finding, summary=finding.summary + _alias(found[0], nbytes))


def _judge(device: Device, options: Options) -> Finding:
    now = device.occupancy()
    asked, wanted = large_memory.bytes_wanted(now, options)
    with allocating(device) as arena:
        chunks = large_memory.allocate(device, arena, wanted)
        if not chunks:
            return failed(
                "out-of-memory", f"cannot allocate even 1 MiB, though {text.size(now.free)} is free"
            )
        finding = _test_patterns(device, chunks, options.seed)
    covered = sum(chunk.nbytes for chunk in chunks)
    finding = finding.with_metrics(**large_memory.coverage(covered, now))
    finding.data.update(free_bytes=now.free, total_bytes=now.total)
    if finding.status == "pass" and device.sweep_operators() == "wrong":
        summary = (
            "the device's own comparison of its memory was wrong. "
            f"When the host compared it instead, the {finding.summary}"
        )
        return warned("wrong-result", summary, data=finding.data, fails_if_peer_passes=True)
    if finding.status != "pass":
        return finding
    finding = finding.with_metrics(**large_memory.rate_settings(device, covered))
    finding = replace(finding, expected={metrics.TRANSFER: large_memory.rated_gb_per_s(device)})
    if covered < limits.MIN_MEMORY_COVERAGE.value * asked - large_memory.MIB:
        summary = f"{finding.summary}, but {text.size(asked)} was requested"
        fix = "Free some of the device's memory, or lower --memory."
        return replace(finding, status="warn", cause="out-of-memory", summary=summary, fix=fix)
    return finding


def run(device: Device, options: Options) -> Finding:
    finding = _judge(device, options)
    if finding.cause == "out-of-memory" or (operators := device.sweep_operators()) is None:
        return finding
    # A peer that the host has tested does not show that the vendor's operators can work.
    return finding.with_metrics(**{metrics.TUNED: int(operators != "missing")})
