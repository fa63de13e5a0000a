"""`--device`, as people type it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from preflight.core import selector
from preflight.core.errors import UsageError
from preflight.core.selector import Want
from preflight.formats.summary import fold_ids


@pytest.mark.parametrize(
    ("typed", "wants"),
    [
        ("CUDA:0", [Want("cuda", 0)]),
        ("gpu", [Want("cuda")]),
        ("npu:3", [Want("ascend", 3)]),
        ("0, 1", [Want(None, 0), Want(None, 1)]),
        ([0, "0"], [Want(None, 0)]),
        ("ascend: 1,3", [Want("ascend", 1), Want("ascend", 3)]),
    ],
)
def test_selectors(typed, wants):
    assert list(selector.parse("--device", typed).wants) == wants


@pytest.mark.parametrize("typed", ["cuda:", "cuda:-1", "3-1", "cuda 0", "auto,cpu", "0-99999", ":"])
def test_bad_selectors(typed):
    with pytest.raises(UsageError):
        selector.parse("--device", typed)


@given(st.sets(st.tuples(st.sampled_from(["cuda", "ascend"]), st.integers(0, 12)), min_size=1))
def test_folded_ids_select_the_same_devices(devices):
    folded = fold_ids(f"{backend}:{index}" for backend, index in sorted(devices))
    assert {want[:2] for want in selector.parse("--device", folded).wants} == devices
