"""The native library, and the limits that it keeps to."""

import os

import numpy as np
import pytest

from preflight import checks
from preflight.backends.base.protocol import allocating, fetch
from preflight.backends.cpu import backend
from preflight.backends.cpu._ffi import ffi
from preflight.runner import plan
from tests.fakes.machine import GIB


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


def test_affinity_limits_the_cores(machine):
    one = {min(os.sched_getaffinity(0))}
    run = machine.run("-d", "cpu", preexec_fn=lambda: os.sched_setaffinity(0, one))
    assert (run.code, run.check("discover-cpu")["data"]["cores"]) == (0, 1)


@pytest.mark.parametrize(
    "files",
    [
        {
            "/proc/self/cgroup": "0::/pod/job",
            "/sys/fs/cgroup/pod/cpu.max": "50000 100000",
            "/sys/fs/cgroup/pod/job/cpu.max": "max 100000",
            "/sys/fs/cgroup/pod/memory.max": GIB,
            "/sys/fs/cgroup/pod/memory.current": GIB // 2,
            "/sys/fs/cgroup/pod/memory.stat": f"inactive_file {GIB // 4}",
        },
        {
            "/proc/self/cgroup": "4:cpu,cpuacct:/job\n3:memory:/job",
            "/sys/fs/cgroup/cpu/job/cpu.cfs_quota_us": 100000,
            "/sys/fs/cgroup/cpu/job/cpu.cfs_period_us": 100000,
            "/sys/fs/cgroup/memory/job/memory.limit_in_bytes": GIB,
            "/sys/fs/cgroup/memory/job/memory.usage_in_bytes": GIB // 4,
        },
    ],
    ids=["v2", "v1"],
)
def test_cgroups_limit_cores_and_memory(machine, files):
    for path, content in files.items():
        machine.file(path, f"{content}\n")
    run = machine.run("-d", "cpu", "--only", "init,free-memory")
    data = run.check("free-memory", "cpu:0")["data"]
    assert (data["free_bytes"], data["total_bytes"]) == (3 * GIB // 4, GIB)
    assert run.check("discover-cpu")["data"]["cores"] == 1
