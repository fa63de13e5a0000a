"""Values as people type them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from preflight.core import values
from preflight.core.errors import UsageError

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


@given(st.integers(1, 10**6), st.sampled_from("KMGT"), st.sampled_from(["", " "]))
def test_a_size_means_the_same_however_it_is_spelt(number, unit, gap):
    spellings = (f"{number}{gap}{unit}{tail}" for tail in ("", "i", "iB", "IB"))
    exact = number * 1024 ** " KMGT".index(unit)
    assert {values.amount("--memory", typed).value for typed in spellings} == {exact}


@given(st.integers(0, 99), st.integers(0, 99), st.integers(0, 99))
def test_the_parts_of_a_time_add_up(hours, minutes, seconds):
    typed = f"{hours}h {minutes}min{seconds}s"
    assert values.duration("--wait", typed) == 3600 * hours + 60 * minutes + seconds
