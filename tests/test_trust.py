"""A small share of each trial in tests/trust, so that they keep working and keep passing."""

import pytest

from tests.trust.false_alarms import false_alarms
from tests.trust.leaks import leaks
from tests.trust.signals import signals
from tests.trust.vendor_faults import vendor_faults


@pytest.mark.thorough
@pytest.mark.usefixtures("libraries")
@pytest.mark.parametrize(
    ("trial", "size"), [(false_alarms, 50), (vendor_faults, 40), (signals, 5), (leaks, 20)]
)
def test_nothing_goes_wrong(trial, size):
    tally, wrong = trial(size)
    assert (bool(tally), wrong) == (True, [])
