"""Check that a context can be created, and that a first kernel runs correctly in it."""

import numpy as np

from preflight.backends.base.protocol import Device, allocating, fetch
from preflight.checks.support import compare
from preflight.core.finding import Finding, failed, passed
from preflight.core.options import Options


def run(device: Device, options: Options) -> Finding:
    values = np.arange(1, 65, dtype=np.float32).reshape(1, 64) + options.seed % 1000
    with allocating(device) as arena:
        operand = arena.from_host(values)
        out = arena.from_host(np.full_like(values, np.nan))
        device.compute("add", out, operand, operand)
        wrong = compare.mismatch(2 * values, fetch(device, out))
    if wrong:
        summary = f"the first kernel, an addition: {wrong}"
        return failed("wrong-result", summary, data=wrong._asdict(), signature=wrong.signature)
    return passed("created a context and ran a kernel")
