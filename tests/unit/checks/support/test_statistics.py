"""The statistical tests of random streams."""

import math

import numpy as np
import pytest

from preflight.checks.support import statistics
from preflight.checks.support.generators import COUNT


@pytest.mark.parametrize("seed", range(10))
def test_statistics_pass_good_streams_and_fail_a_wrong_shape(seed):
    source = np.random.default_rng(seed)
    uniform, normal = source.random(COUNT), source.standard_normal(COUNT)
    assert all(test.holds for test in statistics.uniform(uniform) + statistics.normal(normal))
    right_moments = (uniform - 0.5) * 12**0.5
    assert [test.name for test in statistics.normal(right_moments) if not test.holds] == [
        "the Kolmogorov-Smirnov distance"
    ]


def test_the_limits_keep_a_false_alarm_under_one_in_a_billion():
    """Against each statistic's own limiting distribution, which the limits were not made from."""

    def tail(distance, deviation):
        return math.erfc(distance / deviation / math.sqrt(2)) / 2

    values, root, chance = np.linspace(0, 1, COUNT), math.sqrt(COUNT), 0
    # The mean, the standard deviation, and the standard error of that deviation.
    laws = {statistics.uniform: (0.5, 12**-0.5, 60**-0.5), statistics.normal: (0, 1, 2**-0.5)}
    for tests, (mean, deviation, error) in laws.items():
        _, highest, of_mean, of_deviation, fit = tests(values)
        chance += 2 * COUNT * tail(highest.high, 1) if tests is statistics.normal else 0
        chance += sum(tail(abs(limit - mean), deviation / root) for limit in of_mean[2:])
        chance += sum(tail(abs(limit - deviation), error / root) for limit in of_deviation[2:])
        chance += 2 * math.exp(-2 * COUNT * fit.high**2)
    assert 0 < chance < 1e-9
