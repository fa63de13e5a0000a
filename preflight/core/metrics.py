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
# What a value is compared with: the other devices in the run, other hosts, earlier runs, or the
# report in `--baseline`.
Reference = Literal["peers", "fleet", "history", "baseline"]

TRANSFER, ARITHMETIC, COUNTER = "gb_per_s", "gflop_per_s", "total"  # the ends of metrics' names
SIZE, SIZE_CLASS, TUNED = "size", "size_class", "tuned"
SHARED, TOO_SMALL, DEVICES = "shared", "too_small", "devices"
TESTED_BYTES, TESTED_PERCENT = "tested_bytes", "tested_percent"
FAILED_QUERIES, RUNS, ODD_RUNS = "failed_queries", "runs", "odd_runs"
LINKS_UP, ACTIVE_PORTS, CELSIUS = "links_up", "active_ports", "celsius"
PATH_KNOWN, TOTAL_BYTES, HAS_LINKS = "host_path_known", "total_bytes", "has_links"
EVENT_AGE, RESET_LOGGED = "event_age_seconds", "reset_logged"
SENT = f"sent_{TRANSFER}"  # follows the id of the receiver, as in `cuda:1 sent_gb_per_s`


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
    # Healthy devices of one host may differ, since their slots and bridges do.
    depends_on_slot: bool = False
    needs: str | None = None  # if this setting is 0, the value varies by chance and is not compared
    label: str | None = None  # what the text before the name stands for, such as `format`
    # For a counter: the growth that is tolerated, in total and for each minute.
    tolerated: tuple[Limit, Limit] | None = None


def _rate(check: str, name: str, meaning: str, peers: Limit | None = None) -> Metric:
    shares: dict[Reference, Limit] = {"peers": peers} if peers else {}
    shares["fleet"], shares["history"] = limits.MIN_RATE_IN_FLEET, limits.MIN_RATE_IN_HISTORY
    shares["baseline"] = limits.MIN_RATE_OF_BASELINE
    settings = (SIZE_CLASS, TUNED)
    return Metric(check, name, "rate", "GB/s", meaning, shares, settings, depends_on_host=True)


def _host_copy(name: str, meaning: str) -> Metric:
    rate = _rate("bandwidth", f"{name}_{TRANSFER}", meaning, limits.MIN_HOST_COPY)
    return rate._replace(depends_on_slot=True, needs=PATH_KNOWN)


def _peer_copy(name: str, meaning: str) -> Metric:
    return _rate("peer-copy", f"{name}_{TRANSFER}", meaning)._replace(depends_on_slot=True)


def _count(check: str, name: str, unit: str, meaning: str, *references: Reference) -> Metric:
    return Metric(check, name, "count", unit, meaning, dict.fromkeys(references, limits.MIN_LINKS))


def _pcie(name: str, unit: str, meaning: str, maximum: str) -> Metric:
    count = _count("pcie", name, unit, meaning, "peers", "baseline")
    return count._replace(comparable_by=(maximum,), depends_on_slot=True)


def _counter(
    check: str, name: str, meaning: str, tolerated: tuple[Limit, Limit] | None = None
) -> Metric:
    return Metric(check, name, "counter", "", meaning, tolerated=tolerated)


def _setting(name: str, meaning: str, unit: str = "") -> Metric:
    return Metric("*", name, "setting", unit, meaning)


def _reading(check: str, name: str, unit: str, meaning: str) -> Metric:
    return Metric(check, name, "reading", unit, meaning)


_EVERY_REFERENCE: tuple[Reference, ...] = ("peers", "fleet", "history", "baseline")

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
            "baseline": limits.MIN_RATE_OF_BASELINE,
        },
        (SIZE_CLASS, TUNED),
        label="format",
    ),
    _rate("memory-sweep", TRANSFER, "The rate of the memory test."),
    _rate(
        "bandwidth",
        f"memory_{TRANSFER}",
        "The rate of copies within device memory.",
        limits.MIN_MEMORY_COPY,
    ),
    _rate(
        "bandwidth",
        f"kernel_{TRANSFER}",
        "The rate at which a kernel reads and writes device memory.",
        limits.MIN_MEMORY_COPY,
    ),
    _host_copy("to_the_host", "The rate of copies to the host."),
    _host_copy("from_the_host", "The rate of copies from the host."),
    _peer_copy("best", "The fastest copy to or from another device."),
    _peer_copy("slower_direction", "The lower of the fastest send and the fastest receive."),
    _rate("all-reduce", f"bus_{TRANSFER}", "The bus bandwidth among the host's devices."),
    Metric("burn-in", "clock_mhz", "rate", "MHz", "The median clock.", {"peers": limits.MIN_CLOCK}),
    _count(
        "links", LINKS_UP, "links up", "The links to other devices that are up.", *_EVERY_REFERENCE
    ),
    _count(
        "links",
        "roce_ports_up",
        "RoCE ports up",
        "The device's own network ports that are up.",
        *_EVERY_REFERENCE,
    ),
    _count(
        "links",
        "pings_answered",
        "pings answered",
        "The result of the driver's ping from the device's network port.",
        "peers",
    ),
    _pcie(
        "lanes",
        "PCIe lanes",
        "The width of the PCIe link, if the link is not saving power.",
        "max_width",
    ),
    _pcie(
        "active_generation",
        "as its PCIe generation",
        "The generation of the PCIe link, if the link is not saving power.",
        "max_generation",
    ),
    _count(
        "rdma",
        ACTIVE_PORTS,
        "active RDMA ports",
        "The active RDMA ports that the job can use.",
        "history",
        "baseline",
    ),
    _counter("ecc", "corrected_errors_total", "Corrected errors since the driver started."),
    _counter(
        "ecc",
        "lifetime_uncorrectable_errors_total",
        "Uncorrectable errors in the device's lifetime.",
    ),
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
    _counter("pcie-errors", "uncorrected_total", "Uncorrected errors on the path to the device."),
    _counter("dimms", "uncorrected_total", "Uncorrected errors in the host's memory."),
    _counter("rdma", f"*_{COUNTER}", "One error counter of one port.")._replace(label="counter"),
    _reading(
        "rdma",
        "active_ports_of_host",
        "",
        "The active RDMA ports, including those whose device node the job does not have.",
    ),
    _reading(
        "links", HAS_LINKS, "", "0 if the driver says that no link is up, or that none exists."
    ),
    _reading("xid", EVENT_AGE, "s", "The age of the latest hardware event in the kernel log."),
    _reading("xid", RESET_LOGGED, "", "1 if the log shows a reset after that event."),
    _reading("free-memory", "free_bytes", "bytes", "Free device memory."),
    _reading("free-memory", TOTAL_BYTES, "bytes", "All device memory."),
    _reading("free-memory", "free_percent", "%", "Free device memory."),
    _reading("pcie", "width", "", "The lanes that the link uses now."),
    _reading("pcie", "max_width", "", "The lanes of the card, or of its slot if those are fewer."),
    _reading("pcie", "generation", "", "The generation that the link uses now."),
    _reading("pcie", "max_generation", "", "The highest generation of the card and the host."),
    _reading("gemm", "mhz", "MHz", "The clock at which the compute units ran."),
    _reading("gemm", "power_limit_watts", "W", "The current power limit."),
    _reading(
        "gemm", "power_limit_percent", "%", "The power limit, as a share of the default."
    )._replace(min_share={"peers": limits.MIN_POWER_LIMIT}),
    _reading("gemm", "verified_repeats", "", "Results that the device compared with an exact one."),
    _reading("peer-copy", f"* {SENT}", "GB/s", "The rate of a copy to one other device.")._replace(
        label="peer"
    ),
    _reading("peer-copy", "direct", "", "Paths that do not go through the host."),
    _reading("cluster", f"bus_{TRANSFER}", "GB/s", "The bus bandwidth of all hosts together."),
    _reading("cluster", f"best_pair_{TRANSFER}", "GB/s", "The best bus bandwidth with one host."),
    _reading(
        "compare",
        RUNS,
        "",
        "The runs that decide the result. If some ran on one device at a time, only those count.",
    ),
    _reading(
        "compare", ODD_RUNS, "", "The counted runs that failed, hung or gave a different result."
    ),
    _reading("*", CELSIUS, "C", "The temperature."),
    _reading("*", "peak_watts", "W", "The highest power under load."),
    _reading("*", "peak_power_percent", "%", "The highest power, as a share of the limit."),
    _reading("*", "lowest_mhz", "MHz", "The lowest clock under load."),
    _reading("*", "throttled_seconds", "s", "The time during which the device was throttled."),
    _reading("*", "loaded_seconds", "s", "The time under full load."),
    _setting(
        SIZE,
        "The number of rows of the square matrices, the bytes of a copy, or the number of ranks.",
    ),
    _setting(SIZE_CLASS, "The size that the free memory allowed. If it is absent, `size` is used."),
    _setting(TUNED, "1 if the vendor's library did the work, and 0 if preflight's own code did."),
    _setting(SHARED, "1 if another process may have slowed the work. Rates are then not compared."),
    _setting(TOO_SMALL, "1 if the work was too small for full speed. Rates are then not compared."),
    _setting(PATH_KNOWN, "0 if the PCIe path or the NUMA node is hidden. See `bandwidth`."),
    _setting(DEVICES, "The devices that took part, or whose results were compared."),
    _setting(FAILED_QUERIES, "Queries to NVML or DCMI that gave an unexpected error."),
    _setting(TESTED_BYTES, "The memory that was tested.", "bytes"),
    _setting(TESTED_PERCENT, "The tested part of the free memory.", "%"),
)


@functools.lru_cache(maxsize=1024)
def declaration(check: str, name: str) -> Metric | None:
    """Find a metric's row. A report from a newer release may have a metric that has none."""
    for metric in METRICS:
        is_match = name.endswith(metric.name[1:]) if metric.name[0] == "*" else name == metric.name
        if is_match and metric.check in (check, "*"):
            return metric
    return None
