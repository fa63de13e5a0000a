"""The CPU back end keeps to the limits of its process."""

import os

import pytest

from tests.fakes.machine import GIB

pytestmark = pytest.mark.thorough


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
