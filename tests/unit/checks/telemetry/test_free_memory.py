"""The check `free-memory`."""

import pytest

from preflight.backends.base.types import Holder, Occupancy
from preflight.core.errors import ContextNeeded, Unavailable
from tests.fakes.machine import GIB, MIB
from tests.fakes.readings import judge

NOBODY = 2**22 + 1  # above the highest process id
idle = Occupancy(79 * GIB, 80 * GIB, "NVML", GIB, ())._replace


@pytest.mark.parametrize(
    ("reading", "status", "cause"),
    [
        (idle(), "pass", None),
        (idle(holders=None), "pass", None),
        (idle(free=79 * GIB - 100 * MIB), "pass", None),
        (idle(free=78 * GIB, holders=(Holder(NOBODY, GIB, background=True),)), "pass", None),
        (idle(free=GIB, system_memory=True), "pass", None),
        (idle(exclusive=True), "pass", None),
        (idle(free=40 * GIB), "warn", "device-occupied"),
        (idle(holders=(Holder(NOBODY, None),)), "warn", "device-occupied"),
        (idle(free=40 * GIB - 1), "fail", "device-occupied"),
        (idle(holders=(Holder(NOBODY, GIB),), exclusive=True), "fail", "device-occupied"),
    ],
)
def test_a_reading_gets_its_status(reading, status, cause):
    finding = judge("free-memory", "occupancy", reading)
    assert (finding.status, finding.cause) == (status, cause)


@pytest.mark.parametrize(
    ("reading", "error"),
    [(idle(measured=False), Unavailable), (idle(free=GIB, provisional=True), ContextNeeded)],
)
def test_figures_that_cannot_be_trusted_are_not_judged(reading, error):
    with pytest.raises(error):
        judge("free-memory", "occupancy", reading)


def test_a_holder_is_named_without_its_arguments(holder):
    finding = judge("free-memory", "occupancy", idle(free=GIB, holders=(Holder(holder, GIB),)))
    assert "sleep" in finding.summary
    assert "600" not in finding.summary.replace(str(holder), "")
    assert finding.in_use
