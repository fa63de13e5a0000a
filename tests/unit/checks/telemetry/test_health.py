"""The check `health`."""

import pytest

from preflight.backends.base.sensors import Health
from tests.fakes.readings import judge


@pytest.mark.parametrize(
    ("reading", "status", "cause"),
    [
        (Health("normal"), "pass", None),
        (Health("minor", ("81078603",)), "warn", "hardware-alarm"),
        (Health("unknown", ("999",)), "warn", "driver-error"),
        (Health("major"), "fail", "hardware-alarm"),
        (Health("critical"), "fail", "hardware-alarm"),
        (Health("needs-reset"), "fail", "device-lost"),
        (Health("absent"), "fail", "device-lost"),
    ],
)
def test_a_reading_gets_its_status(reading, status, cause):
    finding = judge("health", "health", reading)
    assert (finding.status, finding.cause) == (status, cause)


def test_unknown_health_is_an_error_if_no_probe_follows():
    finding = judge("health", "health", Health("unknown", ("999",)))
    assert finding.fails_unless_probed
    assert finding.as_failure().status == "error"


def test_nothing_more_is_tried_on_a_lost_device():
    assert judge("health", "health", Health("absent")).halts
