"""The check `pcie`."""

import pytest

from preflight.backends.base.sensors import Pcie
from tests.fakes.readings import judge

link = Pcie(16, 16, True, True, 5, 5, 0, 0, 1.0)._replace


@pytest.mark.parametrize(
    ("reading", "status", "cause"),
    [
        (link(replays=10**6), "pass", None),
        (link(width=8, active=False), "pass", None),
        (link(width=8, slot_known=False), "pass", None),
        (link(new_replays=80), "pass", None),
        (link(new_replays=300, watched_seconds=600), "pass", None),
        (link(new_replays=81), "warn", "degraded"),
        (link(width=8), "warn", "degraded"),
        (link(width=4, slot_known=False), "pass", None),
        (link(width=2, slot_known=False), "warn", "degraded"),
    ],
)
def test_a_reading_gets_its_status(reading, status, cause):
    finding = judge("pcie", "pcie", reading)
    assert (finding.status, finding.cause) == (status, cause)


def test_lanes_are_compared_only_on_an_active_link():
    assert judge("pcie", "pcie", link(slot_known=False)).metrics["lanes"]
    assert not judge("pcie", "pcie", link(slot_known=False, active=False)).metrics["lanes"]


def test_an_unknown_generation_is_left_out():
    assert "None" not in judge("pcie", "pcie", link(generation=None)).summary
