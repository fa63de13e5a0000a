"""Compares hosts, and finds what is unusual: versions, counts, slow devices and old reports."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from preflight.checks import ODD_COUNT, ODD_DRIVER, ODD_FIRMWARE, ODD_LINKS, ODD_PORTS, SLOW, STALE
from preflight.commands.fleet import fingerprints
from preflight.core import comparison, limits, text
from preflight.core.check_spec import CheckSpec
from preflight.core.finding import warned
from preflight.core.fleet import versions_of
from preflight.core.metrics import ACTIVE_PORTS
from preflight.core.report import HOST, CheckResult, DeviceReport, Report, seconds_of
from preflight.core.severity import is_problem

_FIX_SLOW = (
    "Check the device's cooling, power and links. Also check that no other process was using it."
)
_FIX_LINKS = (
    "Check the device's bridges, cables and switches, unless the host was built with fewer links."
)

Outlier = tuple[int, str, CheckResult]  # the host's index, a device's id or HOST, and a warning


def _warning(check: CheckSpec, summary: str, fix: str) -> CheckResult:
    return warned("degraded", summary, fix).result(check.name)


def _minorities(
    hosts: Sequence[Report], check: CheckSpec, trait: Callable[[Report], str], fix: str
) -> Iterator[Outlier]:
    """Find the hosts that differ in a trait from most hosts with the same model of device."""
    groups: dict[str, list[int]] = defaultdict(list)
    for index, host in enumerate(hosts):
        if host.devices and trait(host):
            groups[Counter(d.name for d in host.devices).most_common(1)[0][0]].append(index)
    for model, group in groups.items():
        counts = Counter(trait(hosts[index]) for index in group)
        usual = max(counts, key=lambda value: (counts[value], len(value), value))
        for index in group:
            if (own := trait(hosts[index])) != usual:
                others = f"{counts[usual]} of the {len(group)} hosts with {model} have {usual}"
                yield index, HOST, _warning(check, f"{own}, while {others}", fix)


def _shortfalls(hosts: Sequence[Report]) -> Iterator[Outlier]:
    """Find the devices that are slower, or have fewer links, than those of other hosts."""

    def compared(device: DeviceReport) -> list[comparison.Sample]:
        """What a host has waived is known already, so it is not found a second time."""
        waived = {check.name for check in device.checks if check.is_waived}
        samples = (s for s in comparison.samples(device.checks) if s.check not in waived)
        return [sample for sample in samples if comparison.is_compared(sample, "fleet")]

    members = {
        (index, position): comparison.Member(
            index, device.name, compared(device), (*host.limits.items(),)
        )
        for index, host in enumerate(hosts)
        for position, device in enumerate(host.devices)
    }
    for (index, position), (sample, usual, size) in comparison.shortfalls(members, "fleet"):
        device, figure = hosts[index].devices[position], text.figure(usual)
        if sample.metric.kind == "rate":
            summary = f"{sample}, while the median of {size} {device.name} is {figure}"
            reason = next(c.slowed_by for c in device.checks if c.name == sample.check)
            summary = comparison.with_reason(summary, reason)
            yield index, device.id, _warning(SLOW, summary, _FIX_SLOW)
        elif not any(c.name == sample.check and is_problem(c) for c in device.checks):
            summary = f"{sample}, while another {device.name} has {figure}"
            yield index, device.id, _warning(ODD_LINKS, summary, _FIX_LINKS)


def _firmware(host: Report) -> str:
    """Return nothing unless it is known for the whole host. An NPU's is not read in every run."""
    models = {device.name for device in host.devices if device.firmware}
    if any(device.name in models and not device.firmware for device in host.devices):
        return ""
    versions = sorted({device.firmware for device in host.devices if device.firmware})
    return f"firmware {text.listed(versions)}" if versions else ""


def _ports(host: Report) -> str:
    counted = (c for c in host.checks if ACTIVE_PORTS in c.metrics and not c.is_waived)
    counts = (check.metrics[ACTIVE_PORTS] for check in counted)
    return next((text.pluralize(int(count), "active RDMA port") for count in counts), "")


def _started(host: Report) -> float | None:
    try:
        return seconds_of(host.started)
    except ValueError:
        return None


def _stale(hosts: Sequence[Report], max_age: float | None) -> Iterator[Outlier]:
    """Find reports older than `max_age`. With none given, also those far behind the newest."""
    now = time.time()
    starts = {index: at for index, host in enumerate(hosts) if (at := _started(host)) is not None}
    newest = min(max(starts.values(), default=now), now)  # a host's clock may be ahead
    for index, host in enumerate(hosts):
        at = starts.get(index)
        with limits.in_force(host.limits):
            max_lag = limits.MAX_REPORT_LAG.value
            limit = limits.MAX_REPORT_AGE.value if max_age is None else max_age
        if at is None or at - now > max_lag:
            if not host.devices:  # it stands for a host that gave no report
                continue
            summary = f"has the date {text.clip(host.started, 40)!r}, so its age is unknown"
        elif now - at > limit:
            summary = f"is {text.duration(now - at)} old, and --max-age is {text.duration(limit)}"
        elif max_age is None and newest - at > max_lag:
            summary = f"is {text.duration(newest - at)} older than the newest"
        else:
            continue
        yield (
            index,
            HOST,
            _warning(STALE, f"its report {summary}", "Run preflight on that host again."),
        )


def find(hosts: Sequence[Report], max_age: float | None) -> Iterator[Outlier]:
    fix = "Install the driver version that the other hosts have."
    yield from _minorities(hosts, ODD_DRIVER, versions_of, fix)
    fix = (
        "Look for a missing card with `lspci` and `sudo dmesg`. To make such hosts fail, pass the "
        "usual number in --expect."
    )
    yield from _minorities(
        hosts, ODD_COUNT, lambda h: text.pluralize(len(h.devices), "device"), fix
    )
    yield from _minorities(
        hosts, ODD_FIRMWARE, _firmware, "Update the firmware to match the other hosts."
    )
    fix = "Look for a lost network card. To make such hosts fail, pass --min-ports."
    yield from _minorities(hosts, ODD_PORTS, _ports, fix)
    yield from _shortfalls(hosts)
    yield from fingerprints.find(hosts)
    yield from _stale(hosts, max_age)
