"""Every limit on a measured value, with its name and its source.

A limit that is our own estimate may only cause a warning. A configuration can change each limit.
`scripts/generated_pages.py` writes the manual's table from these rows.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Literal, NamedTuple

from preflight.core import text

Source = Literal["vendor", "published", "estimate"]
Unit = Literal["share", "bytes", "count", "per minute", "celsius", "seconds"]

# Not a global, since two threads of a program may run checks with different configurations.
changed: ContextVar[Mapping[str, float]] = ContextVar("limits", default=MappingProxyType({}))


class Limit(NamedTuple):
    """One limit. `origin` says where a figure comes from, or why we chose it."""

    name: str
    default: float
    unit: Unit
    meaning: str
    source: Source = "estimate"
    origin: str = ""

    @property
    def value(self) -> float:
        return changed.get().get(self.name, self.default)

    def format(self, value: float) -> str:
        return {
            "share": f"{100 * value:g}%",
            "bytes": text.size(int(value)),
            "count": f"{value:,.12g}",
            "per minute": f"{value:g} per minute",
            "celsius": f"{value:g} C",
            "seconds": text.duration(value),
        }[self.unit]


@contextlib.contextmanager
def in_force(values: Mapping[str, float]) -> Iterator[None]:
    """Change limits for this thread, and for the threads and workers that a run starts from it."""
    token = changed.set({**changed.get(), **values})
    try:
        yield
    finally:
        changed.reset(token)


LIMITS: dict[str, Limit] = {}
_MIB, _GIB, _DAY = 1 << 20, 1 << 30, 86400


def _limit(
    name: str, value: float, unit: Unit, meaning: str, source: Source = "estimate", origin: str = ""
) -> Limit:
    LIMITS[name] = Limit(name, value, unit, meaning, source, origin)
    return LIMITS[name]


MIN_DISK = _limit("disk.min_free", _GIB, "bytes", "Free space in each folder that a job writes to.")
MIN_SHM = _limit(
    "shm.min_free",
    256 * _MIB,
    "bytes",
    "Free space in /dev/shm.",
    origin="a container gets 64 MiB by default",
)
MIN_HOST_MEMORY = _limit("host-memory.min_available", _GIB, "bytes", "Available host memory.")
MIN_LOCKED_MEMORY = _limit(
    "rdma.min_locked_memory",
    256 * _MIB,
    "bytes",
    "Memory that the user may lock, on a host with an active RDMA port.",
    origin="the usual defaults are 64 KiB and 8 MiB",
)
MIN_FREE_MEMORY = _limit(
    "free-memory.min_share",
    0.5,
    "share",
    "Free device memory, unless `--min-free` is given. With less, the device is busy.",
    "published",
    "a framework's own start-up check on Ascend",
)
MAX_CORRECTED_ECC = _limit(
    "ecc.max_corrected_errors",
    20_000_000,
    "count",
    "Corrected ECC errors since the driver started.",
    "published",
    "Azure's node health checks",
)
RETIRED_ROWS = _limit(
    "memory-repair.retired_rows",
    512,
    "count",
    "The number of retired rows at which few spare rows are left.",
    "vendor",
    "NVIDIA DCGM",
)
RETIRED_PAGES = _limit(
    "memory-repair.retired_pages",
    60,
    "count",
    "The number of retired pages at which few spare pages are left.",
    origin="NVIDIA DCGM fails a device at 63",
)
HOT = _limit(
    "thermal.hot_celsius",
    95,
    "celsius",
    "A device that reports no limit of its own is too hot at this temperature.",
)
MAX_NEW_REPLAYS = _limit(
    "pcie.max_new_replays",
    80,
    "count",
    "New PCIe replays. The check warns only if their rate is also above the next limit.",
    "vendor",
    "NVIDIA DCGM, for one test run",
)
MAX_REPLAY_RATE = _limit(
    "pcie.max_replays_per_minute",
    31,
    "per minute",
    "The rate of new PCIe replays.",
    "vendor",
    "NVIDIA DCGM, for a Gen5 x16 link",
)
MAX_NEW_PCIE_ERRORS = _limit(
    "pcie-errors.max_new_corrected",
    80,
    "count",
    "New corrected PCIe errors. The check warns only if their rate is also above the next limit.",
    origin="a healthy link occasionally corrects an error",
)
MAX_PCIE_ERROR_RATE = _limit(
    "pcie-errors.max_corrected_per_minute", 1, "per minute", "The rate of new corrected errors."
)
MAX_NEW_LINK_ERRORS = _limit(
    "links.max_new_corrected", 1000, "count", "Corrected link errors during the run."
)
MIN_LINKS = _limit(
    "links.min_share_of_usual",
    1,
    "share",
    "Links, PCIe lanes or ports that are up, compared with the usual number.",
)
MIN_LANES = _limit(
    "pcie.min_share_of_lanes",
    0.25,
    "share",
    "The lanes of an active link, compared with the card's maximum, if the slot's width is "
    "unknown.",
    origin="some recorded healthy hosts give a card only half of its lanes",
)
MIN_MEMORY_COVERAGE = _limit(
    "memory-sweep.min_coverage", 0.8, "share", "Tested memory, compared with what was requested."
)
MIN_CLOCK_OF_HIGHEST = _limit(
    "gemm.min_share_of_highest_clock",
    0.6,
    "share",
    "The clock of the compute units, compared with the highest that the driver reports.",
    origin="GeForce cards run well under the highest clock that they report",
)
MIN_GEMM_OF_PEAK = _limit(
    "gemm.min_share_of_peak",
    0.4,
    "share",
    "The 16-bit GEMM rate of cuBLAS at size 4096, compared with the chip's peak.",
    origin="the lowest healthy share that we found published is 51%",
)
MIN_GEMM_RATE = _limit(
    "gemm.min_share_of_peers",
    0.8,
    "share",
    "The GEMM rate, compared with that of the peers.",
    origin="GPUs of one model vary by up to 22% (Sinha and others, arXiv 2208.11035)",
)
MIN_UNIT_SPEED = _limit(
    "gemm.min_share_of_other_units", 0.9, "share", "One SM's speed, compared with the other SMs."
)
MIN_POWER_LIMIT = _limit(
    "gemm.min_power_share_of_peers",
    0.95,
    "share",
    "The power limit as a share of the card's default, compared with that of the peers.",
    origin="a site that lowers the limit on purpose does so on every device",
)
MIN_MEMORY_COPY_OF_RATING = _limit(
    "bandwidth.memory_min_share_of_rating",
    0.4,
    "share",
    "The faster of the driver's copy and preflight's own kernel, compared with the memory's "
    "theoretical rate.",
    origin="in DCGM's figures, the driver's copy reaches 43% or more on healthy GPUs",
)
MIN_MEMORY_COPY = _limit(
    "bandwidth.memory_min_share_of_peers",
    0.7,
    "share",
    "Copies in device memory, compared with the peers in the same run.",
)
MIN_HOST_COPY_OF_RATING = _limit(
    "bandwidth.host_min_share_of_rating",
    0.2,
    "share",
    "Copies to and from the host, compared with the theoretical rate of the narrowest PCIe link.",
)
MIN_HIDDEN_HOST_COPY_OF_RATING = _limit(
    "bandwidth.hidden_host_min_share_of_rating",
    0.1,
    "share",
    "Copies to and from the host, if the PCIe path or the NUMA node is unknown, as in most "
    "virtual machines.",
    origin="healthy hosts reach as little as 16% with memory on another socket",
)
MIN_HOST_COPY = _limit(
    "bandwidth.host_min_share_of_peers",
    0.4,
    "share",
    "Copies to and from the host, compared with the peers in the same run.",
    origin="the other devices may be using the same PCIe switch at that moment",
)
MIN_SWITCHED_COPY = _limit(
    "peer-copy.min_share_of_rating",
    0.6,
    "share",
    "A copy through an NVSwitch, compared with the rate of the links that are up.",
    origin="published copies reach 78% to 86%",
)
MIN_PEER_LINK = _limit(
    "peer-copy.min_share_of_other_links",
    0.4,
    "share",
    "A device's best link in one direction, compared with the worst among three or more others.",
    origin="in a healthy host, some paths have one link and others have two",
)
MIN_CLOCK = _limit(
    "burn-in.min_clock_share_of_peers",
    0.8,
    "share",
    "The median clock under load, compared with that of the peers.",
    origin="at one power limit, healthy chips differ by 10%",
)
MAX_THROTTLED = _limit(
    "burn-in.max_throttled_share",
    0.1,
    "share",
    "The share of the burn-in during which the device is throttled.",
)
MIN_POWER_UNDER_LOAD = _limit(
    "burn-in.min_share_of_power_limit",
    0.8,
    "share",
    "The highest power, compared with the power limit. Below this share, the report says that "
    "the load may be too weak.",
)
MIN_RATE_OF_BASELINE = _limit(
    "baseline.min_share",
    0.8,
    "share",
    "A rate, compared with that of the same model in a baseline.",
)
MIN_RATE_IN_HISTORY = _limit(
    "history.min_share_of_own_past", 0.75, "share", "A rate, compared with its earlier values."
)
MIN_RATE_IN_FLEET = _limit(
    "fleet.min_share_of_other_hosts",
    0.9,
    "share",
    "A rate other than GEMM's, compared with other hosts. It must also be a statistical outlier.",
)
MIN_PAIR_RATE = _limit(
    "cluster.min_share_of_other_pairs",
    0.7,
    "share",
    "The all-reduce of two hosts through NCCL or HCCL, compared with other pairs.",
    origin="one port at half speed halves its host's rate",
)
MIN_GLOO_PAIR_RATE = _limit(
    "cluster.gloo_min_share_of_other_pairs",
    0.25,
    "share",
    "The all-reduce of two hosts through gloo, compared with other pairs.",
    origin="its rate depends on the CPU load as much as on the network",
)
CLEARLY_SLOWER_PAIR = _limit(
    "cluster.clearly_slower_share",
    0.8,
    "share",
    "A host that misses `--min-bandwidth` is blamed only if its rate is below this share of the "
    "rate of other pairs.",
    origin="otherwise noise would decide which hosts are blamed",
)
MAX_REPORT_AGE = _limit(
    "fleet.max_age", 7 * _DAY, "seconds", "The age of a report, unless `--max-age` is given."
)
MAX_REPORT_LAG = _limit(
    "fleet.max_lag", _DAY, "seconds", "How much older a report is than the newest report."
)


def _deadline(name: str, seconds: float, meaning: str, origin: str = "") -> Limit:
    return _limit(f"deadline.{name}", seconds, "seconds", meaning, origin=origin)


CALL_DEADLINE = _deadline(
    "call",
    12,
    "The time for one driver call. An idle device that exceeds it twice has hung, and is faulty.",
    "two time-outs must fit in 30 s",
)
START_DEADLINE = _deadline(
    "start",
    90,
    "The time for a call that starts a driver or a context, and for preflight's own work between "
    "calls.",
    "a healthy cold start can take a minute",
)
MONITORING_DEADLINE = _deadline(
    "monitoring",
    75,
    "The time for NVML or DCMI to start. `deadline.start` applies if that is shorter.",
    "the probes still have to run afterwards",
)
KILL_DEADLINE = _deadline(
    "kill",
    10,
    "The time for a killed worker with one device to exit. Each further device adds half of this "
    "time.",
    "a driver can need seconds to destroy a context",
)
STALL_DEADLINE = _deadline(
    "stall", 120, "The time for which a worker may be stopped, or may get no CPU."
)
LOCK_DEADLINE = _deadline(
    "lock", 60, "The time to wait for a device that another run of preflight is checking."
)
PATH_DEADLINE = _deadline(
    "path", 20, "The time for the folders in `--path` to respond.", "an automounter needs seconds"
)
HISTORY_DEADLINE = _deadline(
    "history", 20, "The time to wait for the history file, which may be locked."
)
IMPORT_DEADLINE = _deadline(
    "import",
    180,
    "The time for PyTorch to start before an all-reduce.",
    "an import from a network file system can take minutes",
)
COMPILE_DEADLINE = _deadline(
    "compile",
    300,
    "The time for a framework to compile the fused reduction.",
    "with an empty cache, torch.compile has taken over 90 s on a loaded host",
)
