"""Finds the units of a device that take longer than the others for the same work."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from preflight.backends.base.units import Units
from preflight.core import limits

_LAUNCHES = 3
_SHORTEST_NANOSECONDS = 50_000  # the timer is too coarse for less


class UnitSpeeds(NamedTuple):
    mhz: float | None  # the clock that the units really ran at
    slow: dict[int, float]  # for each slow unit, its speed as a share of the median


def measure(units: Units) -> UnitSpeeds:
    """A unit counts with its best time, since another process can only make it look slower."""
    shares: dict[int, float] = {}
    mhz = None
    for _ in range(_LAUNCHES):
        ids, rows = units.time_equal_work()
        timed = rows[ids >= 0].astype(float)
        best = {int(unit): timed[ids[ids >= 0] == unit, 0].min() for unit in set(ids[ids >= 0])}
        if not best or (usual := np.median(list(best.values()))) < _SHORTEST_NANOSECONDS:
            continue
        for unit, nanoseconds in best.items():
            shares[unit] = max(shares.get(unit, 0), float(usual / max(nanoseconds, 1)))
        mhz = round(float(np.median(1000 * timed[:, 1] / np.fmax(timed[:, 0], 1))))
    minimum = limits.MIN_UNIT_SPEED.value
    return UnitSpeeds(mhz, {unit: each for unit, each in sorted(shares.items()) if each < minimum})
