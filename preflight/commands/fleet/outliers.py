"""What shows only beside other hosts: an odd driver or count, a slow device, an old report."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta

from preflight.commands.fleet.host import Finding, Host
from preflight.core import text
from preflight.core.report import TIME_FORMAT
from preflight.formats.summary import HOST

# Iglewicz and Hoaglin's modified z-score, from the median and the median absolute deviation.
_OUTLIER_SCORE, _MAD_TO_SIGMA = 3.5, 1 / 0.6745
_LEAST_SHORTFALL = 0.1  # since alike devices can have a deviation of nothing
_MIN_DEVICES = 4
_STALE = timedelta(days=1)

Oddity = tuple[int, Finding]  # the host's index, and what is odd


def _minorities(
    hosts: Sequence[Host], check: str, trait: Callable[[Host], str], fix: str
) -> Iterator[Oddity]:
    """Among hosts whose commonest device is the same."""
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
                yield index, Finding(HOST, check, "warn", "degraded", f"{own}, where {others}", fix)


def _slow(hosts: Sequence[Host]) -> Iterator[Oddity]:
    groups: dict[tuple[str, str], list[tuple[float, int, str]]] = defaultdict(list)
    for index, host in enumerate(hosts):
        for device in host.devices:
            for what, rate in device.rates:
                groups[device.name, what].append((rate, index, device.id))
    fix = "Check its cooling, power and links, and that nothing else was running on it."
    for (model, what), group in groups.items():
        median = statistics.median(rate for rate, _, _ in group)
        sigma = _MAD_TO_SIGMA * statistics.median(abs(rate - median) for rate, _, _ in group)
        least = median - max(_OUTLIER_SCORE * sigma, _LEAST_SHORTFALL * median)
        for rate, index, name in group if len(group) >= _MIN_DEVICES else ():
            if rate < least:
                usual = f"the median of {len(group)} {model} is {median:.4g}"
                summary = f"{what}: {rate:.4g} GB/s, where {usual}"
                yield index, Finding(name, "slow", "warn", "degraded", summary, fix)


def _started(host: Host) -> datetime | None:
    try:
        return datetime.strptime(host.started, TIME_FORMAT)
    except ValueError:
        return None


def _stale(hosts: Sequence[Host]) -> Iterator[Oddity]:
    times = {index: time for index, host in enumerate(hosts) if (time := _started(host))}
    newest = max(times.values(), default=datetime.min)
    for index, time in times.items():
        if newest - time > _STALE:
            age = text.duration((newest - time).total_seconds())
            summary = f"its report is {age} older than the newest"
            yield index, Finding(HOST, "stale", "warn", "degraded", summary, "Check it again.")


def find(hosts: Sequence[Host]) -> Iterator[Oddity]:
    yield from _minorities(
        hosts, "odd-driver", lambda host: host.drivers, "Give it the driver that the others have."
    )
    yield from _minorities(
        hosts,
        "odd-count",
        lambda host: text.pluralize(len(host.devices), "device"),
        "Look for a card that dropped out, and pass --expect to fail such hosts.",
    )
    yield from _slow(hosts)
    yield from _stale(hosts)
