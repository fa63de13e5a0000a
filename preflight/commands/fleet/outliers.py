"""Compares hosts, and finds what is unusual: versions, counts, slow devices and old reports."""

from __future__ import annotations

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from preflight.core import rates, text
from preflight.core.finding import warned
from preflight.core.fleet import versions_of
from preflight.core.report import ACTIVE_PORTS, HOST, LINKS_UP, CheckResult, Report, seconds_of

# Iglewicz and Hoaglin's modified z-score, from the median and the median absolute deviation.
_OUTLIER_SCORE, _MAD_TO_SIGMA = 3.5, 1 / 0.6745
_MIN_SHORTFALL = 0.1  # since identical devices can have a deviation of zero
_MIN_DEVICES = 4
_MAX_LAG, _USUAL_MAX_AGE = 86400, 7 * 86400

Outlier = tuple[int, str, CheckResult]  # the host's index, a device's id or HOST, and a warning


def _warning(check: str, summary: str, fix: str) -> CheckResult:
    return warned("degraded", summary, fix).result(check)


def _minorities(
    hosts: Sequence[Report], check: str, trait: Callable[[Report], str], fix: str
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
                yield index, HOST, _warning(check, f"{own}, where {others}", fix)


def _lowest_usual(unit: str, values: list[float]) -> tuple[float, float]:
    """Return the usual rate of one model, and the lowest that is no outlier."""
    if unit == rates.UNITS[rates.ARITHMETIC]:  # it does not depend on the host, as copies do
        usual = statistics.median_low(sorted(values)[1:] or values)
        return usual, rates.MIN_ARITHMETIC_SHARE * usual
    usual = statistics.median(values)
    sigma = _MAD_TO_SIGMA * statistics.median(abs(value - usual) for value in values)
    lowest = usual - max(_OUTLIER_SCORE * sigma, _MIN_SHORTFALL * usual)
    return usual, lowest if len(values) >= _MIN_DEVICES else 0


def _slow(hosts: Sequence[Report]) -> Iterator[Outlier]:
    groups: dict[tuple[object, ...], list[tuple[rates.Rate, int, str]]] = defaultdict(list)
    for index, host in enumerate(hosts):
        for device in host.devices:
            for rate in (rate for rate in rates.of(device) if not rate.is_disturbed):
                groups[device.name, rate.name, rate.setting].append((rate, index, device.id))
    fix = "Check its cooling, power and links, and that nothing else was running on it."
    for (model, *_), group in groups.items():
        usual, lowest = _lowest_usual(group[0][0].unit, [rate.value for rate, _, _ in group])
        for rate, index, name in group:
            if rate.value < lowest:
                median = f"the median of {len(group)} {model} is {rates.figure(usual)}"
                yield index, name, _warning("slow", f"{rate}, where {median}", fix)


def _missing_links(hosts: Sequence[Report]) -> Iterator[Outlier]:
    """Compare with the most that the model has anywhere, since a fault can only take links away."""
    counts = [
        (index, device, check.metrics[LINKS_UP])
        for index, host in enumerate(hosts)
        for device in host.devices
        for check in device.checks
        if LINKS_UP in check.metrics and check.status == "pass"  # or its host has warned already
    ]
    most: dict[str, float] = defaultdict(float)
    for _, device, up in counts:
        most[device.name] = max(most[device.name], up)
    fix = "Have its bridges, cables and switches checked, unless it was built with fewer links."
    for index, device, up in counts:
        if up < most[device.name]:
            summary = f"{up:g} links are up, where another {device.name} has {most[device.name]:g}"
            yield index, device.id, _warning("odd-links", summary, fix)


def _firmware(host: Report) -> str:
    """Return nothing unless it is known for the whole host. An NPU's is not read in every run."""
    models = {device.name for device in host.devices if device.firmware}
    if any(device.name in models and not device.firmware for device in host.devices):
        return ""
    versions = sorted({device.firmware for device in host.devices if device.firmware})
    return f"firmware {text.listed(versions)}" if versions else ""


def _ports(host: Report) -> str:
    counts = (check.metrics[ACTIVE_PORTS] for check in host.checks if ACTIVE_PORTS in check.metrics)
    return next((text.pluralize(int(count), "active RDMA port") for count in counts), "")


def _started(host: Report) -> float | None:
    try:
        return seconds_of(host.started)
    except ValueError:
        return None


def _stale(hosts: Sequence[Report], max_age: float | None) -> Iterator[Outlier]:
    """Find reports older than `max_age`. With none given, also those far behind the newest."""
    now, limit = time.time(), _USUAL_MAX_AGE if max_age is None else max_age
    starts = {index: at for index, host in enumerate(hosts) if (at := _started(host)) is not None}
    newest = min(max(starts.values(), default=now), now)  # a host's clock may be ahead
    for index, host in enumerate(hosts):
        at = starts.get(index)
        if at is None or at - now > _MAX_LAG:
            if not host.devices:  # it stands for a host that gave no report
                continue
            summary = f"has the date {text.clip(host.started, 40)!r}, so its age is unknown"
        elif now - at > limit:
            summary = f"is {text.duration(now - at)} old, and --max-age is {text.duration(limit)}"
        elif max_age is None and newest - at > _MAX_LAG:
            summary = f"is {text.duration(newest - at)} older than the newest"
        else:
            continue
        yield index, HOST, _warning("stale", f"its report {summary}", "Check it again.")


def find(hosts: Sequence[Report], max_age: float | None) -> Iterator[Outlier]:
    fix = "Give it the driver that the others have."
    yield from _minorities(hosts, "odd-driver", versions_of, fix)
    fix = "Look for a card that dropped out. Such hosts fail if --expect is the usual number."
    yield from _minorities(
        hosts, "odd-count", lambda h: text.pluralize(len(h.devices), "device"), fix
    )
    yield from _minorities(hosts, "odd-firmware", _firmware, "Update it to match the others.")
    fix = "Look for a lost network card. Such hosts fail if --min-ports is the usual number."
    yield from _minorities(hosts, "odd-ports", _ports, fix)
    yield from _missing_links(hosts)
    yield from _slow(hosts)
    yield from _stale(hosts, max_age)
