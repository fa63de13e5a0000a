"""The check `thermal`."""

import pytest

from preflight.backends.base.sensors import Thermals
from tests.fakes.readings import judge


@pytest.mark.parametrize(
    ("reading", "status", "cause"),
    [
        (Thermals(None), "pass", None),
        (Thermals(88, 89), "pass", None),
        (Thermals(94), "pass", None),
        (Thermals(89, 89), "warn", "degraded"),
        (Thermals(95), "warn", "degraded"),
        (Thermals(40, slowdowns=("hardware slowdown",)), "warn", "degraded"),
        (Thermals(29, forced=("power brake",)), "fail", "hardware-alarm"),
    ],
)
def test_a_reading_gets_its_status(reading, status, cause):
    finding = judge("thermal", "thermals", reading)
    assert (finding.status, finding.cause) == (status, cause)


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)


def test_only_a_lasting_slowdown_counts_in_full():
    brake, mild, cool = Thermals(40, forced=("a",)), Thermals(40, slowdowns=("b",)), Thermals(40)
    assert judge("thermal", "thermals", brake, brake, cool, brake).status == "warn"
    assert judge("thermal", "thermals", mild, cool).status == "pass"
