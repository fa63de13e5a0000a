"""The check `modes`."""

import pytest

from preflight.backends.base.sensors import Modes
from tests.fakes.readings import judge


@pytest.mark.parametrize(
    ("reading", "status", "cause"),
    [
        (Modes("exclusive", False, True, False), "pass", None),
        (Modes("shared", None, False, True), "warn", "degraded"),
        (Modes("shared", True, False, False, unlicensed=True), "warn", "no-permission"),
        (Modes("prohibited", True, False, False), "fail", "no-permission"),
    ],
)
def test_a_reading_gets_its_status(reading, status, cause):
    finding = judge("modes", "modes", reading)
    assert (finding.status, finding.cause) == (status, cause)


def test_nothing_more_is_tried_on_a_prohibited_device():
    assert judge("modes", "modes", Modes("prohibited", True, False, False)).halts
