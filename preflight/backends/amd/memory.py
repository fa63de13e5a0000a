"""A GPU's free memory, and the processes that use it, from sysfs. No context is needed."""

from __future__ import annotations

import glob
import os

from preflight.backends.amd import topology
from preflight.backends.amd.card import Card
from preflight.backends.base.occupancy import SMALLEST_CONTEXT
from preflight.backends.base.sensors import optional
from preflight.backends.base.types import Holder, Occupancy
from preflight.host import procfs

_PROCESSES = "/sys/class/kfd/kfd/proc"
_IDLE_BYTES = 512 << 20  # an idle MI300X uses 284 MiB
_MAX_DESKTOP_BYTES = 4 << 30  # KFD does not list programs that only draw


def holders(gpu: topology.Gpu) -> tuple[Holder, ...] | None:
    """List the processes that have a queue or much memory on a GPU.

    KFD lists every process that has started the runtime under every GPU, even an unused one.
    """
    if not (gpu_id := gpu.kfd_id()):
        return None
    try:
        pids = sorted(int(name) for name in os.listdir(_PROCESSES) if name.isdecimal())
    except OSError:
        return None
    found = []
    for pid in pids:
        size = procfs.read(f"{_PROCESSES}/{pid}/vram_{gpu_id}")
        held = int(size) if size.isdecimal() else None
        queues = map(procfs.read, glob.glob(f"{_PROCESSES}/{pid}/queues/*/gpuid"))
        if (held or 0) >= SMALLEST_CONTEXT or gpu_id in queues:
            found.append(Holder(pid, held))
    return tuple(found)


def _drives_a_display(card: Card) -> bool:
    connectors = (optional(card.text, name) for name in card.names("drm/card*/card*/enabled"))
    return optional(card.text, "boot_vga") == "1" or "enabled" in connectors


def _unowned(gpu: topology.Gpu, used: int, partition_bytes: int) -> int:
    """Return the memory of a partitioned card that no process on any of its partitions holds.

    A job that has just ended gives its memory back slowly, so up to one partition's is ignored.
    """
    if used <= partition_bytes:
        return 0
    lists = [holders(each) for each in topology.gpus() if each.node in gpu.nodes_of_card]
    if len(lists) < len(gpu.nodes_of_card) or None in lists:
        return 0
    rest = used - sum(holder.held_bytes or 0 for each in lists for holder in each or ())
    return rest if rest > partition_bytes + _IDLE_BYTES else 0


def occupancy(gpu: topology.Gpu, card: Card) -> Occupancy:
    """Raises `Unavailable` if the GPU has no memory of its own, or if the files are hidden."""
    total, used = card.number("mem_info_vram_total"), card.number("mem_info_vram_used")
    users, free, idle = holders(gpu), total - used, _IDLE_BYTES
    held = sum(holder.held_bytes or 0 for holder in users or ())
    if gpu.is_partition:  # those files describe the whole card
        total = gpu.memory_bytes() or total // len(gpu.nodes_of_card)
        free = min(free, total - held - _unowned(gpu, used, total) // len(gpu.nodes_of_card))
    elif _drives_a_display(card):
        idle = max(idle, min(used - held, _MAX_DESKTOP_BYTES))
    return Occupancy(max(free, 0), total, "the amdgpu driver", idle, users, topology.KFD)
