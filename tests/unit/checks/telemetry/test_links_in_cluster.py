"""The check `links`, under the options of `cluster`."""

from types import SimpleNamespace

import pytest

from preflight import checks
from preflight.backends.base.sensors import Links
from preflight.commands.cluster import session


@pytest.mark.parametrize(
    ("has_carrier", "expected"),
    [(False, ("warn", "network-port")), (True, ("pass", None)), (None, ("pass", None))],
)
def test_a_roce_port_that_is_down_warns_with_no_peer_to_compare(has_carrier, expected):
    sensors = SimpleNamespace(links=lambda: Links("HCCS", 1, 1, has_carrier=has_carrier))
    finding = checks.load("links")(SimpleNamespace(sensors=sensors), session.make_options({}))
    assert (finding.status, finding.cause) == expected
