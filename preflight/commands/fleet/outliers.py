"""Compares hosts, and finds an unusual driver or count, a slow device, an old report."""

from __future__ import annotations

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta

from preflight.core import text
from preflight.core.finding import warned
from preflight.core.fleet import versions_of
from preflight.core.report import HOST, RATE, TIME_FORMAT, CheckResult, Report

# Iglewicz and Hoaglin's modified z-score, from the median and the median absolute deviation.
_OUTLIER_SCORE, _MAD_TO_SIGMA = 3.5, 1 / 0.6745
_MIN_SHORTFALL = 0.1  # since identical devices can have a deviation of zero
_MIN_DEVICES = 4
_STALE = timedelta(days=1)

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


def _slow(hosts: Sequence[Report]) -> Iterator[Outlier]:
    groups: dict[tuple[str, str, str], list[tuple[float, int, str]]] = defaultdict(list)
    for index, host in enumerate(hosts):
        for device in host.devices:
            for check in device.checks:
                for metric, rate in check.metrics.items():
                    if metric.endswith(RATE) and math.isfinite(rate):
                        groups[device.name, check.name, metric].append((rate, index, device.id))
    fix = "Check its cooling, power and links, and that nothing else was running on it."
    for (model, check_name, metric), group in groups.items():
        what = f"{check_name} {metric.removesuffix(RATE).replace('_', ' ')}".strip()
        median = statistics.median(rate for rate, _, _ in group)
        sigma = _MAD_TO_SIGMA * statistics.median(abs(rate - median) for rate, _, _ in group)
        lowest = median - max(_OUTLIER_SCORE * sigma, _MIN_SHORTFALL * median)
        for rate, index, name in group if len(group) >= _MIN_DEVICES else ():
            if rate < lowest:
                usual = f"the median of {len(group)} {model} is {median:.4g}"
                yield index, name, _warning("slow", f"{what}: {rate:.4g} GB/s, where {usual}", fix)


def _started(host: Report) -> datetime | None:
    try:
        return datetime.strptime(host.started, TIME_FORMAT)
    except ValueError:
        return None


def _stale(hosts: Sequence[Report]) -> Iterator[Outlier]:
    times = {index: time for index, host in enumerate(hosts) if (time := _started(host))}
    newest = max(times.values(), default=datetime.min)
    for index, time in times.items():
        if newest - time > _STALE:
            summary = f"its report is {text.duration((newest - time).total_seconds())} older"
            yield index, HOST, _warning("stale", f"{summary} than the newest", "Check it again.")


def find(hosts: Sequence[Report]) -> Iterator[Outlier]:
    fix = "Give it the driver that the others have."
    yield from _minorities(hosts, "odd-driver", versions_of, fix)
    fix = "Look for a card that dropped out, and pass --expect to fail such hosts."
    yield from _minorities(
        hosts, "odd-count", lambda h: text.pluralize(len(h.devices), "device"), fix
    )
    yield from _slow(hosts)
    yield from _stale(hosts)
