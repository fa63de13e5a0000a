"""The check `fabric`."""

import pytest

from preflight.backends.base.sensors import Fabric
from tests.fakes.readings import judge


@pytest.mark.parametrize(
    ("reading", "status", "cause"),
    [
        (Fabric("ready"), "pass", None),
        (Fabric("still starting"), "fail", "fabric-not-ready"),
        (Fabric("unhealthy", "a route is unhealthy"), "fail", "fabric-not-ready"),
    ],
)
def test_a_reading_gets_its_status(reading, status, cause):
    finding = judge("fabric", "fabric", reading)
    assert (finding.status, finding.cause) == (status, cause)
