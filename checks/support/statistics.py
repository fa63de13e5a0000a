"""Tests of a random stream whose exact values are unknown.

Each limit comes from an inequality that holds for every sample size, not from an
approximation, so a healthy generator fails each test with probability at most ALPHA.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from preflight.backends.base.protocol import Array

ALPHA = 1e-11
_LOG = math.log(2 / ALPHA)


class Test(NamedTuple):
    """A statistic, and the range in which it must lie."""

    name: str
    observed: float
    low: float
    high: float

    @property
    def holds(self) -> bool:
        return self.low <= self.observed <= self.high

    def __str__(self) -> str:
        return f"{self.name} is {self.observed:.5g}, outside {self.low:.5g} to {self.high:.5g}"


def _range(values: Array, low: float, high: float) -> list[Test]:
    return [
        Test("the lowest value", float(values.min()), low, high),
        Test("the highest value", float(values.max()), low, high),
    ]


def _fit(values: Array, low: float, high: float, cdf: Callable[[float], float]) -> Test:
    """Kolmogorov-Smirnov on a grid, limited by the Dvoretzky-Kiefer-Wolfowitz inequality."""
    grid = np.linspace(low, high, 513)
    seen = np.searchsorted(np.sort(values), grid, side="right") / values.size
    gap = float(np.abs(seen - [cdf(point) for point in grid]).max())
    return Test("the Kolmogorov-Smirnov distance", gap, 0, math.sqrt(_LOG / (2 * values.size)))


def uniform(values: Array) -> list[Test]:
    """Test values that should be uniform in [0, 1]. Rounding to float32 can give both ends."""
    slack = math.sqrt(_LOG / (2 * values.size))  # Hoeffding, for terms that span 1
    deviation = math.sqrt(np.mean((values - 0.5) ** 2))  # whose terms span 1/4
    spread = (math.sqrt(1 / 12 - slack / 4), math.sqrt(1 / 12 + slack / 4))
    return [
        *_range(values, 0, 1),
        Test("the mean", float(values.mean()), 0.5 - slack, 0.5 + slack),
        Test("the standard deviation", deviation, *spread),
        _fit(values, 0, 1, float),
    ]


def normal(values: Array) -> list[Test]:
    """Test values that should have the standard normal distribution."""
    reach = math.sqrt(2 * (_LOG + math.log(values.size)))  # Chernoff, over every value
    share = _LOG / values.size
    slack = math.sqrt(2 * share)
    # Laurent and Massart's bounds on a chi-squared variable.
    spread = (math.sqrt(1 - 2 * math.sqrt(share)), math.sqrt(1 + 2 * math.sqrt(share) + 2 * share))
    return [
        *_range(values, -reach, reach),
        Test("the mean", float(values.mean()), -slack, slack),
        Test("the standard deviation", math.sqrt(np.mean(values**2)), *spread),
        _fit(values, -5, 5, lambda point: math.erfc(-point / math.sqrt(2)) / 2),
    ]


def run_tests(distribution: str, values: ArrayLike) -> list[Test]:
    """Run the tests of a distribution. The values may include NaN and infinity."""
    with np.errstate(all="ignore"):
        return (uniform if distribution == "uniform" else normal)(np.asarray(values, np.float64))
