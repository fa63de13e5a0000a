"""Every metric, declared once: its unit, its kind, what makes values comparable, and its limits."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

from preflight.core import limits
from preflight.core.limits import Limit

# rate     a speed; a low one is a problem
# count    the number of parts that work; a low one is a problem
# counter  a total of errors; only its growth is a problem
# reading  any other measured value
# setting  describes how the other metrics of its check were measured
Kind = Literal["rate", "count", "counter", "reading", "setting"]
# What a value is compared with: the other devices in the run, other hosts, or earlier runs.
Reference = Literal["peers", "fleet", "history"]

TRANSFER, ARITHMETIC, COUNTER = "gb_per_s", "gflop_per_s", "total"  # the ends of metrics' names
SIZE, SIZE_CLASS, TUNED = "size", "size_class", "tuned"
SHARED, TOO_SMALL, DEVICES = "shared", "too_small", "devices"
TESTED_BYTES, TESTED_PERCENT = "tested_bytes", "tested_percent"
FAILED_QUERIES = "failed_queries"
LINKS_UP, ACTIVE_PORTS, CELSIUS = "links_up", "active_ports", "celsius"


class Metric(NamedTuple):
    """One row of the table of metrics."""

    check: str  # `*` if any check may report it
    name: str  # a leading `*` stands for any text
    kind: Kind
    unit: str
    meaning: str
    # For a rate or a count: its minimum share of the usual value. No entry means no comparison.
    min_share: Mapping[Reference, Limit] = MappingProxyType({})
    comparable_by: tuple[str, ...] = ()  # the settings that must be equal, as well as the model
    # The host's design changes it too, so in a fleet it must also be a statistical outlier.
    depends_on_host: bool = False
    # For a counter: the growth that is tolerated, in total and for each minute.
    tolerated: tuple[Limit, Limit] | None = None


def _rate(
    check: str,
    name: str,
    meaning: str,
    peers: Limit | None = None,
    comparable_by: tuple[str, ...] = (SIZE_CLASS, TUNED),
) -> Metric:
    shares: dict[Reference, Limit] = {"peers": peers} if peers else {}
    shares["fleet"], shares["history"] = limits.MIN_RATE_IN_FLEET, limits.MIN_RATE_IN_HISTORY
    return Metric(check, name, "rate", "GB/s", meaning, shares, comparable_by, depends_on_host=True)


def _count(check: str, name: str, unit: str, meaning: str, *references: Reference) -> Metric:
    return Metric(check, name, "count", unit, meaning, dict.fromkeys(references, limits.MIN_LINKS))


def _counter(
    check: str, name: str, meaning: str, tolerated: tuple[Limit, Limit] | None = None
) -> Metric:
    return Metric(check, name, "counter", "", meaning, tolerated=tolerated)


def _setting(name: str, meaning: str, unit: str = "") -> Metric:
    return Metric("*", name, "setting", unit, meaning)


def _reading(check: str, name: str, unit: str, meaning: str) -> Metric:
    return Metric(check, name, "reading", unit, meaning)


METRICS = (
    Metric(
        "gemm",
        f"*_{ARITHMETIC}",
        "rate",
        "GFLOP/s",
        "The GEMM rate in one format.",
        {
            "peers": limits.MIN_GEMM_RATE,
            "fleet": limits.MIN_GEMM_RATE,
            "history": limits.MIN_RATE_IN_HISTORY,
        },
        (SIZE_CLASS, TUNED),
    ),
    _rate("memory-sweep", TRANSFER, "The rate of the memory test."),
    _rate("bandwidth", f"memory_{TRANSFER}", "Copies in device memory.", limits.MIN_MEMORY_COPY),
    _rate("bandwidth", f"to_the_host_{TRANSFER}", "Copies to the host.", limits.MIN_HOST_COPY),
    _rate("bandwidth", f"from_the_host_{TRANSFER}", "Copies from the host.", limits.MIN_HOST_COPY),
    _rate("peer-copy", f"best_{TRANSFER}", "The fastest copy to or from another device."),
    _rate("all-reduce", f"bus_{TRANSFER}", "The bus bandwidth among the host's devices."),
    Metric("burn-in", "clock_mhz", "rate", "MHz", "The median clock.", {"peers": limits.MIN_CLOCK}),
    _count("links", LINKS_UP, "links up", "Links to other devices.", "peers", "fleet", "history"),
    _count(
        "links", "roce_ports_up", "RoCE ports up", "Its own ports.", "peers", "fleet", "history"
    ),
    _count(
        "links", "pings_answered", "pings answered", "The driver's ping from its port.", "peers"
    ),
    _count("pcie", "lanes", "PCIe lanes", "Only if the slot's width is hidden.", "peers"),
    _count("rdma", ACTIVE_PORTS, "active RDMA ports", "Those that the job can use.", "history"),
    _counter("ecc", "corrected_errors_total", "Corrected errors since the driver started."),
    _counter("ecc", "lifetime_uncorrectable_errors_total", "Uncorrectable errors, ever."),
    _counter("memory-repair", "repairs_total", "Retired rows or pages."),
    _counter("links", "failures_total", "Errors that took a link down."),
    _counter(
        "pcie",
        "replays_total",
        "Packets that were sent again.",
        (limits.MAX_NEW_REPLAYS, limits.MAX_REPLAY_RATE),
    ),
    _counter(
        "pcie-errors",
        "corrected_total",
        "Corrected errors on the path to the device.",
        (limits.MAX_NEW_PCIE_ERRORS, limits.MAX_PCIE_ERROR_RATE),
    ),
    _counter("pcie-errors", "uncorrected_total", "Uncorrected errors on that path."),
    _counter("dimms", "uncorrected_total", "Uncorrected errors in the host's memory."),
    _counter("rdma", f"*_{COUNTER}", "One error counter of one port."),
    _reading("rdma", "active_ports_of_host", "", "Also counts ports whose node the job lacks."),
    _reading("free-memory", "free_bytes", "bytes", "Free device memory."),
    _reading("free-memory", "total_bytes", "bytes", "All device memory."),
    _reading("free-memory", "free_percent", "%", "Free device memory."),
    _reading("gemm", "mhz", "MHz", "The clock at which the SMs ran."),
    _reading("peer-copy", "direct", "", "Paths that do not go through the host."),
    _reading("cluster", f"bus_{TRANSFER}", "GB/s", "The bus bandwidth of all hosts together."),
    _reading("cluster", f"best_pair_{TRANSFER}", "GB/s", "The best bus bandwidth with one host."),
    _reading("*", CELSIUS, "C", "The temperature."),
    _reading("*", "peak_watts", "W", "The highest power under load."),
    _reading("*", "peak_power_percent", "%", "The highest power, as a part of the limit."),
    _reading("*", "lowest_mhz", "MHz", "The lowest clock under load."),
    _reading("*", "throttled_seconds", "s", "The time in which it was throttled."),
    _reading("*", "loaded_seconds", "s", "The time under full load."),
    _setting(SIZE, "The side of the matrices, the bytes of a copy, or the number of ranks."),
    _setting(SIZE_CLASS, "The size that the free memory allowed. If it is absent, `size` is used."),
    _setting(TUNED, "1 if the vendor's library did the work, and 0 if preflight's own code did."),
    _setting(SHARED, "1 if another process may have slowed the work. Rates are then not compared."),
    _setting(TOO_SMALL, "1 if the work was too small for full speed. Rates are then not compared."),
    _setting(DEVICES, "The devices that took part, or whose results were compared."),
    _setting(FAILED_QUERIES, "Queries to NVML or DCMI that gave an unexpected error."),
    _setting(TESTED_BYTES, "The memory that was tested.", "bytes"),
    _setting(TESTED_PERCENT, "The same, as a part of the free memory.", "%"),
)


@functools.lru_cache(maxsize=1024)
def declaration(check: str, name: str) -> Metric | None:
    """Find a metric's row. A report from a newer release may have a metric that has none."""
    for metric in METRICS:
        is_match = name.endswith(metric.name[1:]) if metric.name[0] == "*" else name == metric.name
        if is_match and metric.check in (check, "*"):
            return metric
    return None
