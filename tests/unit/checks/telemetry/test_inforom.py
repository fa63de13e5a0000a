"""The check `inforom`."""

import pytest

from tests.fakes.readings import judge


@pytest.mark.parametrize(
    ("reading", "status", "cause"),
    [(True, "pass", None), (False, "warn", "degraded")],
)
def test_a_reading_gets_its_status(reading, status, cause):
    finding = judge("inforom", "inforom_is_valid", reading)
    assert (finding.status, finding.cause) == (status, cause)
