"""Plots of each rate across a fleet. Their size does not grow with the number of hosts."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from preflight.core import comparison, text
from preflight.core.fleet import Fleet, name_order
from preflight.core.severity import is_problem
from preflight.formats import measured

_WIDTH, _HEIGHT, _MAX_COLUMNS = 1000, 200, 120
_MARGIN = 1.08


class _Point(NamedTuple):
    host: int  # its place in the order of names
    value: float
    has_problem: bool


class Mark(NamedTuple):
    """The range of the values of one host, or of several hosts with adjacent names."""

    path: str
    title: str
    has_problem: bool


class Plot(NamedTuple):
    """One rate of one model, in a box of `_WIDTH` by `_HEIGHT`. The axis starts at zero."""

    title: str
    about: str
    ticks: list[str]  # from the top to the bottom
    median_y: float
    marks: list[Mark]
    ends: tuple[str, str]  # the first host and the last


def _plot(title: str, unit: str, points: list[_Point], expected: float, names: list[str]) -> Plot:
    hosts = sorted({point.host for point in points})
    count = min(len(hosts), _MAX_COLUMNS)
    column_of = {host: place * count // len(hosts) for place, host in enumerate(hosts)}
    columns: dict[int, list[_Point]] = defaultdict(list)
    for point in points:
        columns[column_of[point.host]].append(point)
    values = [point.value for point in points]
    top, median = _MARGIN * max(values) or 1, comparison.median(values)

    def y(value: float) -> float:
        return round(_HEIGHT * (1 - value / top), 1)

    def mark(column: int, own: list[_Point]) -> Mark:
        lowest, high = min(own, key=lambda p: p.value), max(point.value for point in own)
        words = f"{names[lowest.host]}: {measured.number(lowest.value)} {unit}"
        if len(own) > 1:
            words += (
                f", the lowest of {len(own)} devices here; the highest is {measured.number(high)}"
            )
        path = f"M{(column + 0.5) * _WIDTH / count:.1f},{y(lowest.value)}V{y(high)}"
        return Mark(path, words, lowest.has_problem)

    about = f"{text.pluralize(len(points), 'device')}, median {measured.number(median)}"
    if expected:
        about += f", which is {median / expected:.0%} of the theoretical peak"
    ticks = [measured.number(top * share) for share in (1, 0.5, 0)]
    marks = [mark(*each) for each in columns.items()]
    return Plot(
        f"{title}, {unit}", about, ticks, y(median), marks, (names[hosts[0]], names[hosts[-1]])
    )


def plots(fleet: Fleet) -> dict[str, list[Plot]]:
    """Return the plots of each model."""
    reports = sorted(fleet.hosts, key=lambda report: name_order(report.host))
    points: dict[tuple[str, str, str], list[_Point]] = defaultdict(list)
    peaks: dict[tuple[str, str, str], float] = {}
    for place, report in enumerate(reports):
        for device in report.devices:
            has_problem = any(map(is_problem, device.checks))
            for figure in measured.figures(device):
                key = (device.name, figure.label, figure.unit)
                points[key].append(_Point(place, figure.value, has_problem))
                if figure.rating:
                    peaks[key] = max(figure.rating.expected, peaks.get(key, 0))
    names, found = [report.host for report in reports], defaultdict(list)
    for key, own in points.items():
        found[key[0]].append(_plot(*key[1:], own, peaks.get(key, 0), names))
    return found
