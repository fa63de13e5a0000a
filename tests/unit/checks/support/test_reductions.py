"""The reference answers and tolerances of the reductions."""

import numpy as np
import pytest

from preflight.checks.support import reductions


def test_gelu_gives_the_incidents_values():
    x = np.random.RandomState(1).uniform(1, 2, (44, 1, 47, 1)).astype(np.float32)
    sums = reductions.gelu(x.astype(np.float64)).sum(axis=0).ravel()
    assert sums[:3] == pytest.approx([62.98818, 63.73267, 60.08432], rel=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_the_tolerances_hold_for_the_roughest_arithmetic_allowed(seed):
    """Every step rounded to the tensor's type, the sum's too."""
    for case in reductions.cases(seed, sums_in_float32=False):
        if case.operation != "gelu_sum":
            assert case.expected.max() <= 2048
            continue
        (x,) = case.inputs
        value = x
        for name, terms in case.steps:
            value = getattr(np, name)(value, *(x if t == "x" else x.dtype.type(t) for t in terms))
        total = np.zeros_like(value[:1])
        for row in value:
            total += row
        assert (np.abs(total - case.expected) < case.tolerance / 2).all()
