"""The verification of a large product."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from preflight.backends.base.gemm import decode, encode, largest_sum
from preflight.checks.support import checksums

SIZE = 256
PLACES = st.integers(0, SIZE - 1)


def product(seed, limit=2**23, by_columns=False):
    random = np.random.default_rng(seed)
    a, b = checksums.integers(random, SIZE, limit)
    b = b.T if by_columns else b
    return checksums.Checksums(random, a, b), a.astype(np.float32) @ b.astype(np.float32)


@given(st.integers(0, 99), PLACES, PLACES, st.integers(0, 31), st.booleans())
def test_any_flipped_bit_is_placed(seed, row, column, bit, by_columns):
    sums, result = product(seed, by_columns=by_columns)
    assert sums.mismatch(result.copy()) is None
    right = result[row, column]
    assume(right or bit < 31)
    result.view(np.uint32)[row, column] ^= np.uint32(1 << bit)
    wrong = sums.mismatch(result)
    assert (wrong.rows.tolist(), wrong.columns.tolist()) == ([row], [column])
    assert wrong.first["expected"] == right


def test_errors_that_cancel_in_plain_sums_are_found():
    sums, result = product(1)
    result[3:5, 7:9] += [[1, -1], [-1, 1]]
    assert str(sums.mismatch(result)).startswith("2 rows from 3 to 4, 2 columns from 7 to 8")


@pytest.mark.parametrize("form", ["fp32", "fp16", "bf16"])
def test_the_inputs_keep_every_partial_sum_exact(form):
    a, b = checksums.integers(np.random.default_rng(1), 1024, largest_sum(form))
    bound = abs(a).astype(np.float32) @ abs(b).astype(np.float32)
    assert largest_sum(form) / 8 < bound.max() <= largest_sum(form)
    assert np.array_equal(decode(encode(form, bound)), bound)


@pytest.mark.parametrize("form", ["fp16", "bf16"])
def test_small_integers_are_encoded_as_floats_are(form):
    values = np.arange(-128, 128, dtype=np.int8).reshape(16, 16)
    assert np.array_equal(encode(form, values), encode(form, values.astype(np.float32)))
