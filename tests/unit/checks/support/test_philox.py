"""Our Philox, against the real cuRAND's host generator."""

import ctypes

import numpy as np
import pytest

from preflight.checks.support import generators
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
    assert np.array_equal(generators.philox_bits(seed, bits.size), bits)
    uniform = real_curand("curandGenerateUniform", seed, np.float32)
    assert np.array_equal(generators.philox_uniform(seed, bits.size), uniform)
    normal = real_curand("curandGenerateNormal", seed, np.float32, *map(ctypes.c_float, (0, 1)))
    assert np.abs(generators.philox_normal(seed, bits.size) - normal).max() < 1e-5
