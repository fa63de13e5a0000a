"""The native library, and the limits that it keeps to."""

import numpy as np
import pytest

from preflight import checks
from preflight.backends.base.protocol import allocating, fetch
from preflight.backends.cpu import backend
from preflight.backends.cpu._ffi import ffi
from preflight.runner import plan


@pytest.fixture(params=range(3))
def device(request):
    """Once for each instruction set; on a processor with fewer, the last repeats."""
    cpu = backend.create()
    cpu.start()
    device = cpu.device(0, cpu.identify(0))
    rank = max(r for r in range(request.param + 1) if cpu._library.pf_isa(r) != ffi.NULL)
    device.open()
    cpu._library.pf_start(rank, 2)
    yield device
    device.close()


def test_every_instruction_set_passes_the_probes(device):
    chosen = plan.make_options(
        {"device": "cpu", "level": "standard", "memory": "3MiB", "seed": 2**63 - 1}
    )
    for check in plan.planned(chosen):
        if check.needs_context and check.scope == "device":
            assert checks.load(check.name)(device, chosen).status == "pass", check.name


def test_float16_rounds_as_numpy_does(device):
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(1, -1)
    for factor in (1, 0.3333, 1.001, 3e-4, 700):
        scale = np.full((1, 1), factor, np.float16)
        with allocating(device) as arena, np.errstate(all="ignore"):
            out = arena.empty(every.shape, np.float16)
            device.compute("multiply", out, arena.from_host(every), arena.from_host(scale))
            assert np.array_equal(fetch(device, out), every * scale, equal_nan=True)
