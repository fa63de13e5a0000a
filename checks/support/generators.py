"""Tests a device's random number generator."""

from typing import Any

import numpy as np

from preflight.backends.base.protocol import Device, Distribution, allocating, fetch
from preflight.checks.support import compare, philox
from preflight.core.finding import Finding, failed, passed

# Enough to put a standard deviation that is 10% off far outside its limits.
COUNT = 1 << 16


def judge(device: Device, distribution: Distribution, seed: int, tolerance: float) -> Finding:
    """Compare each value with Philox if the device uses it. Otherwise run statistical tests."""
    with allocating(device) as arena:
        out = arena.from_host(np.full(COUNT, np.nan, np.float32))
        library = device.fill_random(distribution, out, seed)
        values = fetch(device, out)

    data: dict[str, Any] = {"values": COUNT, "library": library}
    if device.draws_philox:
        reference = philox.uniform if distribution == "uniform" else philox.normal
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
