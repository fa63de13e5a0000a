"""Values as people type them."""

import os
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from preflight.backends.ascend import installation as ascend_setup
from preflight.backends.cuda import installation as nvidia_setup
from preflight.core import options, selector, values
from preflight.core.errors import UsageError
from preflight.core.selector import Want
from preflight.formats.summary import fold_ids
from preflight.runner import plan

GIB = 1 << 30


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("20G", 20 * GIB),
        ("20 GiB", 20 * GIB),
        ("20gb", 20 * 10**9),
        ("1.5Gi", 3 * GIB // 2),
        ("512M", GIB // 2),
        ("50 %", 16 * GIB),
        ("0", 0),
        (GIB, GIB),
    ],
)
def test_amounts(typed, meant):
    assert values.amount("--min-free", typed).of(32 * GIB) == meant


@pytest.mark.parametrize(
    ("typed", "meant"), [("90", 90), ("1m30s", 90), ("1 min 30 s", 90), ("2H", 7200), (0.5, 0.5)]
)
def test_durations(typed, meant):
    assert values.duration("--wait", typed) == meant


@pytest.mark.parametrize("typed", ["", "-1", "nan", "inf", "1e9", "5x", "101%", "1m30", True])
def test_nonsense_is_refused(typed):
    for parse in (values.amount, values.duration):
        with pytest.raises(UsageError):
            parse("--option", typed)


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


@given(
    st.sampled_from(["device", "level", "expect", "min_free", "wait", "timeout", "only", "seed"]),
    st.text() | st.text("0123456789 .,:-%gGiBmscuda") | st.floats() | st.integers(),
)
def test_any_value_parses_or_gets_one_line(name, value):
    try:
        outcome = plan.make_options({name: value})
    except UsageError as error:
        outcome = str(error)
    assert isinstance(outcome, options.Options) or (
        outcome.startswith("--") and outcome.isprintable()
    )


@pytest.mark.parametrize("setup", [nvidia_setup, ascend_setup])
@given(st.text("0123456789,, -+xGPU") | st.text().filter(lambda text: "\0" not in text))
def test_what_is_read_of_a_visibility_variable_reads_the_same_again(setup, value):
    with mock.patch.dict(os.environ, {setup.VARIABLE: value}):
        entries = setup.read_visibility().entries
        os.environ[setup.VARIABLE] = ",".join(entries)
        assert setup.read_visibility()[2:] == (entries, None)


@given(st.integers(1, 10**6), st.sampled_from("KMGT"), st.sampled_from(["", " "]))
def test_a_size_means_the_same_however_it_is_spelt(number, unit, gap):
    spellings = (f"{number}{gap}{unit}{tail}" for tail in ("", "i", "iB", "IB"))
    exact = number * 1024 ** " KMGT".index(unit)
    assert {values.amount("--memory", typed).value for typed in spellings} == {exact}


@given(st.integers(0, 99), st.integers(0, 99), st.integers(0, 99))
def test_the_parts_of_a_time_add_up(hours, minutes, seconds):
    typed = f"{hours}h {minutes}min{seconds}s"
    assert values.duration("--wait", typed) == 3600 * hours + 60 * minutes + seconds
