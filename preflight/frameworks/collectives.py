"""Each back end's library for collectives, and the devices that it cannot work with."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from preflight.backends.base.types import Identity

_FIRST_GENERATION_910 = re.compile(r"Ascend910(A|B|ProA|ProB|PremiumA)?")
_FIRST_VIRTUAL_NPU = 100  # MindCluster's MinVDevID


class Library(NamedTuple):
    """How torch.distributed works on a back end."""

    name: str  # torch's name for it is this in lower case
    kind: str  # torch's name for the devices
    nbytes: int  # of each all-reduce; less would not fill the links
    interface_variable: str  # chooses the network interface on which ranks find each other
    min_share: float = 0.7  # of the usual rate; one port at half speed halves that of its host
    seconds: float = 120.0  # the deadline of an all-reduce; NCCL has taken 55 s to start on 8 B200
    restart_seconds: float = 0.0  # after its ranks are killed, it may refuse to start for this long
    too_soon: str | None = None  # the error code of that refusal


LIBRARIES = {
    "cuda": Library("NCCL", "cuda", 256 << 20, "NCCL_SOCKET_IFNAME"),
    "ascend": Library(
        "HCCL",
        "npu",
        256 << 20,
        "HCCL_SOCKET_IFNAME",
        seconds=160.0,  # HCCL gives up on a peer after 140 s, and its message names that peer
        restart_seconds=10.0,
        too_soon="EJ0001",
    ),
    # gloo's rate follows the load on the CPU as much as the network.
    "cpu": Library("gloo", "cpu", 8 << 20, "GLOO_SOCKET_IFNAME", min_share=0.25),
}


def _why_not_hccl(devices: Sequence[Identity], across_hosts: bool) -> str | None:
    """These limits are from the constraints in HCCL's user guide."""
    chips = [device.physical_id or 0 for device in devices]
    if max(chips) >= _FIRST_VIRTUAL_NPU:
        return "HCCL does not work on a virtual NPU"
    if across_hosts and devices[0].name.startswith("Ascend310"):
        return f"HCCL does not work across hosts on {devices[0].name}"
    is_in_one_half = len({chip // 4 for chip in chips}) == 1
    is_allowed = len(chips) == 8 or (len(chips) != 3 and is_in_one_half)
    if _FIRST_GENERATION_910.fullmatch(devices[0].name) and not is_allowed:
        return f"on {devices[0].name}, HCCL takes 8 chips, or 1, 2 or 4 from chips 0-3 or 4-7"
    return None


def why_not(backend: str, devices: Sequence[Identity], across_hosts: bool = False) -> str | None:
    """Say why these devices cannot all-reduce even when they are healthy, or return None."""
    if backend not in LIBRARIES:
        return f"torch has no all-reduce for {backend} devices"
    if any((device.uuid or "").startswith("MIG-") for device in devices):
        return "NCCL does not work on MIG instances"
    return _why_not_hccl(devices, across_hosts) if backend == "ascend" else None


def bus_gb_per_s(nbytes: int, ranks: int, seconds: Sequence[float]) -> float | None:
    """Return the bus bandwidth of the best pass, as nccl-tests defines it."""
    if ranks < 2 or not seconds:
        return None
    return float(f"{nbytes * 2 * (ranks - 1) / ranks / max(min(seconds), 1e-9) / 1e9:.4g}")
