"""A small share of each reliability campaign, so that they keep working and passing."""

import pytest

from benchmarks.reliability.compare import compare
from benchmarks.reliability.false_alarms import false_alarms, under_load
from benchmarks.reliability.leaks import leaks
from benchmarks.reliability.reservations import reservations
from benchmarks.reliability.signals import signals
from benchmarks.reliability.stops import stops
from benchmarks.reliability.vendor_faults import vendor_faults


@pytest.mark.campaign
@pytest.mark.usefixtures("libraries")
@pytest.mark.parametrize(
    ("trial", "size"),
    [
        (false_alarms, 50),
        (under_load, 5),
        (vendor_faults, 40),
        (signals, 5),
        (stops, 4),
        (reservations, 2),
        (leaks, 20),
        (compare, 20_000),
    ],
)
def test_nothing_goes_wrong(trial, size):
    tally, wrong = trial(size)
    assert bool(tally)
    assert wrong == []
