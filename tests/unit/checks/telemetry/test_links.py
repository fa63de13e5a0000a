"""The check `links`."""

import pytest

from preflight.backends.base.sensors import Links
from tests.fakes.readings import judge


@pytest.mark.parametrize(
    ("reading", "status", "cause"),
    [
        (Links("NVLink", 12, 18), "pass", None),
        (Links("NVLink", 18, 18, new_corrected=1000), "pass", None),
        (Links("HCCS", 1, 1, ping_answered=False), "pass", None),
        (Links("NVLink", 18, 18, new_corrected=1001), "warn", "link-fault"),
        (Links("NVLink", 18, 18, failures=1), "warn", "link-fault"),
        (Links("NVLink", 18, 18, new_recoveries=1), "warn", "link-fault"),
        (Links("HCCS", 0, 1, broken="a fault"), "warn", "link-fault"),
    ],
)
def test_a_reading_gets_its_status(reading, status, cause):
    finding = judge("links", "links", reading)
    assert (finding.status, finding.cause) == (status, cause)


def test_links_are_compared_with_the_peers_unless_they_may_differ():
    assert judge("links", "links", Links("NVLink", 0, 18)).metrics["links_up"] == 0
    unbridged = Links("NVLink", 0, 18, comparable=False)
    assert judge("links", "links", unbridged).metrics["links_up"] is None


@pytest.mark.parametrize("counters", [{}, {"failures": 0}, {"new_corrected": 0}])
def test_it_says_when_no_counter_answers(counters):
    summary = judge("links", "links", Links("NVLink", 18, 18, **counters)).summary
    assert ("unknown" in summary) == (not counters)


def test_an_unanswered_ping_is_compared_with_the_peers():
    unanswered = Links("HCCS", 0, 0, ping_answered=False, has_carrier=True)
    metrics = judge("links", "links", unanswered).metrics
    assert (metrics["pings_answered"], metrics["roce_ports_up"]) == (0, 1)
