"""Tests a device's random number generator.

The reference is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), in cuRAND's order of output.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from preflight.backends.base.protocol import Array, Device, Distribution, allocating, fetch
from preflight.checks.support import compare
from preflight.core.finding import Finding, failed, passed

_MULTIPLIERS = np.array([[0xCD9E8D57], [0xD2511F53]], np.uint64)
_KEY_STEPS = np.array([[0x9E3779B9], [0xBB67AE85]], np.uint32)
# Enough to put a standard deviation that is 10% off far outside its limits.
COUNT = 1 << 16


@functools.lru_cache(maxsize=2)
def philox_bits(seed: int, count: int) -> Array:
    """Return `count` random 32-bit words.

    Block b gives four words, from the counter (b // 65536, 0, b % 65536, 0).
    """
    blocks = np.arange(-(-count // 4), dtype=np.uint32)
    even = np.stack(np.divmod(blocks, np.uint32(65536)))  # words 0 and 2 of each counter
    odd = np.zeros_like(even)  # words 1 and 3
    key = np.array([[seed & 0xFFFFFFFF], [seed >> 32]], np.uint32)
    for _ in range(10):
        products = even[::-1] * _MULTIPLIERS
        even = (products >> np.uint64(32)).astype(np.uint32) ^ odd ^ key
        odd = products.astype(np.uint32)
        key += _KEY_STEPS
    return np.stack([even.T, odd.T], axis=-1).ravel()[:count]


def philox_uniform(seed: int, count: int) -> Array:
    """Return uniform values in (0, 1]. The highest words round to exactly 1."""
    return np.ldexp(philox_bits(seed, count).astype(np.float32), -32) + np.float32(2.0**-33)


def philox_normal(seed: int, count: int) -> Array:
    """Return normal values, by Box-Muller on pairs, sine first. `count` must be even."""
    pairs = philox_uniform(seed, count).astype(np.float64).reshape(-1, 2)
    angles = (2 * np.pi * pairs[:, 1]).astype(np.float32)  # as on a device, and much quicker
    circle = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
    return np.ravel(circle * np.sqrt(-2 * np.log(pairs[:, :1])))


def judge(device: Device, distribution: Distribution, seed: int, tolerance: float) -> Finding:
    """Compare each value with Philox if the device uses it. Otherwise run statistical tests."""
    with allocating(device) as arena:
        out = arena.from_host(np.full(COUNT, np.nan, np.float32))
        library = device.fill_random(distribution, out, seed)
        values = fetch(device, out)

    data: dict[str, Any] = {"values": COUNT, "library": library}
    if device.draws_philox:
        reference = philox_uniform if distribution == "uniform" else philox_normal
        if wrong := compare.mismatch(reference(seed, COUNT), values, tolerance):
            data.update(wrong._asdict())
            return failed("wrong-result", str(wrong), data=data, signature=wrong.signature)
        return passed(f"{COUNT} values match the Philox reference", **data)

    from preflight.checks.support import statistics

    tests = statistics.run_tests(distribution, values)
    data["tests"] = [test._asdict() for test in tests]
    if broken := [test for test in tests if not test.holds]:
        summary = f"over {COUNT} values, " + "; ".join(map(str, broken))
        return failed("wrong-result", summary, data=data, signature=summary)
    return passed(f"{COUNT} values pass tests of range, moments and fit", **data)
