"""The cores and memory that this process may use, under cgroup v1 or v2."""

import math
import os
from collections.abc import Iterator
from pathlib import PurePosixPath

from preflight.host.procfs import fields, read

_CGROUPS = "/sys/fs/cgroup"


def _folders(controller: str) -> Iterator[str]:
    """Yield this process's cgroup and its ancestors, since each of them may set a limit."""
    for line in read("/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root = f"{_CGROUPS}/{controller}" if controllers else _CGROUPS
            group = PurePosixPath(path)
            yield from (f"{root}{folder}".rstrip("/") for folder in (group, *group.parents))


def cores() -> int:
    """Return how many threads can run at once, given the affinity and the CPU quota."""
    count = len(os.sched_getaffinity(0))
    for folder in _folders("cpu"):
        pair = read(f"{folder}/cpu.max").split() or [
            read(f"{folder}/cpu.cfs_{part}_us") for part in ("quota", "period")
        ]
        if all(number.isdigit() for number in pair):
            count = min(count, math.ceil(int(pair[0]) / int(pair[1])))
    return max(count, 1)


def installed_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def reclaimable_memory(numa_node: int) -> int:
    """Return the bytes of a NUMA node that hold caches, which the kernel can drop."""
    sizes = fields(f"/sys/devices/system/node/node{numa_node}/meminfo")
    names = ("Active(file)", "Inactive(file)", "SReclaimable")
    return sum(1024 * int(sizes.get(f"Node {numa_node} {name}", "0").split()[0]) for name in names)


def memory() -> tuple[int, int]:
    """Return (available, total) in bytes. Page cache that can be dropped counts as available."""
    page = os.sysconf("SC_PAGE_SIZE")
    total = installed_memory()
    kib = fields("/proc/meminfo").get("MemAvailable")
    available = int(kib.split()[0]) * 1024 if kib else os.sysconf("SC_AVPHYS_PAGES") * page
    for folder in _folders("memory"):
        limit = read(f"{folder}/memory.max") or read(f"{folder}/memory.limit_in_bytes")
        usage = read(f"{folder}/memory.current") or read(f"{folder}/memory.usage_in_bytes")
        if limit.isdigit() and usage.isdigit():
            stat = fields(f"{folder}/memory.stat", None)
            cache = int(stat.get("total_inactive_file") or stat.get("inactive_file") or 0)
            total = min(total, int(limit))
            available = min(available, int(limit) - int(usage) + cache)
    return max(min(available, total), 0), total
