"""A GPU's NVLinks, and its registration with the NVSwitch fabric."""

from __future__ import annotations

import re
from typing import Any

import pynvml

from preflight.backends.base.sensors import CounterGrowth, Fabric, Links, optional
from preflight.backends.cuda import nvml
from preflight.core.errors import Unavailable

# Field ids of nvml.h. Older releases of pynvml lack some of their names.
_LINK_COUNT = 91
_MAX_LINKS = 36
# Plug-in cards, whose links work only if the owner has fitted a bridge.
_OPTIONAL_BRIDGE = re.compile(r"(?i)PCIe|NVL|RTX|Quadro|TITAN|\bA[34]0\b")
# For each counter: the totals before Hopper, Hopper's fields by link, and Blackwell's by link.
_COUNTERS = {
    "failures": ((59,), (162,), (211, 214)),
    "recoveries": ((), (), (213,)),
    "corrected": ((38, 52), (161, 163), ()),
}
# The two-bit fields of the fabric's health mask, by their first bit. The value 1 means true.
_FABRIC_FLAGS = {
    0: "its bandwidth is degraded",
    2: "a route is being recovered",
    4: "a route is unhealthy",
    6: "it is recovering from an access timeout",
}
_CONFIGURATION_BIT = 8  # four bits, of which 0 means unknown and 1 means correct


def _counter(board: Any, name: str, links: range) -> int | None:
    """Sum an error counter over all links, from whichever fields this GPU supports."""
    totals, *by_link = _COUNTERS[name]
    groups: list[Any] = [
        totals,
        *([(field, link) for link in links for field in ids] for ids in by_link),
    ]
    answers = [[value for value in nvml.fields(board, ids) if value is not None] for ids in groups]
    return max((sum(values) for values in answers if values), default=None)


def links(board: Any, model: str, growth: CounterGrowth) -> Links:
    """Read how many NVLinks are up, and their error counters."""
    [count] = nvml.fields(board, [_LINK_COUNT])
    states = [
        optional(nvml.call, "nvmlDeviceGetNvLinkState", board, link)
        for link in range(_MAX_LINKS if count is None else min(count, _MAX_LINKS))
    ]
    answering = [link for link, state in enumerate(states) if state is not None]
    if not (count or answering):
        raise Unavailable("the GPU has no NVLink")
    all_links = range(len(states) if count else answering[-1] + 1)
    lacks_bridge = not any(states) and _OPTIONAL_BRIDGE.search(model)
    return Links(
        "NVLink",
        up=sum(map(bool, states)),
        total=len(all_links),
        failures=_counter(board, "failures", all_links),
        new_recoveries=growth.of("recoveries", _counter(board, "recoveries", all_links)),
        new_corrected=growth.of("corrected", _counter(board, "corrected", all_links)),
        comparable=not (lacks_bridge or nvml.is_partitioned(board)),  # MIG turns the links off
    )


def _fabric_faults(mask: int) -> list[str]:
    faults = [fault for bit, fault in _FABRIC_FLAGS.items() if mask >> bit & 3 == 1]
    if (configuration := mask >> _CONFIGURATION_BIT & 0xF) > 1:
        faults.append(f"its configuration is incorrect (code {configuration})")
    return faults


def fabric(board: Any) -> Fabric:
    """Read the state of the GPU's registration with the fabric."""
    newer = nvml.versioned(nvml.GpuFabricInfo_v2, 2)
    info: Any = optional(nvml.fill, "nvmlDeviceGetGpuFabricInfoV", board, newer)
    if info is None:
        info = nvml.fill("nvmlDeviceGetGpuFabricInfo", board, nvml.GpuFabricInfo())
    if not info.state or info.status == pynvml.NVML_ERROR_NOT_SUPPORTED:
        raise Unavailable("the GPU is not part of a fabric")
    if info.state < pynvml.NVML_GPU_FABRIC_STATE_COMPLETED:
        return Fabric("not started" if info.state == 1 else "still starting")
    if info.status:
        return Fabric("failed", f"NVML status {info.status}")
    faults = _fabric_faults(getattr(info, "healthMask", 0))
    return Fabric("unhealthy", "; ".join(faults)) if faults else Fabric("ready")
