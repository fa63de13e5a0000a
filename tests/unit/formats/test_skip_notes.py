"""Which skipped checks the table explains without -v."""

import pytest

from preflight import formats
from preflight.core.errors import Unavailable
from preflight.core.finding import failed
from tests.fakes.pool import FakePool, checks_of

NO_UNITS = {"compute-units": Unavailable("this device has no such units")}


def notes(report):
    return [line for line in str(report).splitlines() if line.startswith("Skipped on")]


@pytest.mark.parametrize(
    ("script", "options", "name", "reason"),
    [
        ({}, {"skip": "malloc"}, "malloc", "excluded by --skip"),
        ({}, {"only": "init"}, "xid", "not named in --only"),
        ({}, {"level": "passive"}, "init", "--level passive runs nothing"),
        (NO_UNITS, {"level": "standard"}, "compute-units", "has no such units"),
        ({}, {"level": "standard"}, "peer-copy", "no other healthy device"),
    ],
)
def test_an_expected_skip_shows_only_with_verbose(script, options, name, reason):
    report = FakePool(script).run(**options)
    assert (report.ok, notes(report)) == (True, [])
    verbose = formats.load("table").render(report, formats.Style(verbose=True))
    assert reason in " ".join(verbose.split())
    assert checks_of(report.devices[0])[name].expected_skip


@pytest.mark.parametrize("name", ["xid", "health", "free-memory"])
def test_a_reading_that_cannot_be_made_is_still_shown(name):
    report = FakePool({name: Unavailable("it cannot be read (for this reason)")}).run(skip="rng")
    assert notes(report) == [f"Skipped on cuda:0: {name}; it cannot be read."]


def test_links_that_were_not_tried_because_a_peer_is_busy_are_shown():
    pool = FakePool({(1, "free-memory"): failed("device-occupied", "it is full")}, cuda=2)
    shown = notes(pool.run(level="standard"))
    assert "Skipped on cuda:0: peer-copy; there is no other healthy device to test with." in shown
