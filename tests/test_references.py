"""The host's references, against the real cuRAND and against published values."""

import ctypes

import numpy as np
import pytest

from preflight.checks.support import philox, reductions, statistics
from preflight.checks.support.generators import COUNT
from tests.fakes.build import REAL_CURAND
from tests.support import need


def real_curand(function, seed, dtype, *shape):
    need(REAL_CURAND)
    library, generator = ctypes.CDLL(str(REAL_CURAND)), ctypes.c_void_p()
    out = np.zeros(1 << 19, dtype)  # past the point at which the layout wraps
    statuses = [
        library.curandCreateGeneratorHost(ctypes.byref(generator), 161),
        library.curandSetPseudoRandomGeneratorSeed(generator, ctypes.c_ulonglong(seed)),
        getattr(library, function)(
            generator, ctypes.c_void_p(out.ctypes.data), ctypes.c_size_t(out.size), *shape
        ),
    ]
    assert statuses == [0, 0, 0]
    return out


@pytest.mark.parametrize("seed", [0, 1234, 2**63 - 1])
def test_philox_equals_the_real_host_generator(seed):
    bits = real_curand("curandGenerate", seed, np.uint32)
    assert np.array_equal(philox.bits(seed, bits.size), bits)
    uniform = real_curand("curandGenerateUniform", seed, np.float32)
    assert np.array_equal(philox.uniform(seed, bits.size), uniform)
    normal = real_curand("curandGenerateNormal", seed, np.float32, *map(ctypes.c_float, (0, 1)))
    assert np.abs(philox.normal(seed, bits.size) - normal).max() < 1e-5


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


@pytest.mark.parametrize("seed", range(10))
def test_statistics_pass_good_streams_and_fail_a_wrong_shape(seed):
    source = np.random.default_rng(seed)
    uniform, normal = source.random(COUNT), source.standard_normal(COUNT)
    assert all(test.holds for test in statistics.uniform(uniform) + statistics.normal(normal))
    right_moments = (uniform - 0.5) * 12**0.5
    assert [test.name for test in statistics.normal(right_moments) if not test.holds] == [
        "the Kolmogorov-Smirnov distance"
    ]


def test_the_chance_of_a_false_alarm_is_under_one_in_a_billion():
    values = np.linspace(0, 1, COUNT)
    assert len(statistics.uniform(values) + statistics.normal(values)) * statistics.ALPHA < 1e-9
