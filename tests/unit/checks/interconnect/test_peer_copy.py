"""Which end of a failed copy is to blame."""

import itertools

import pytest

from preflight.checks.interconnect.peer_copy import rounds
from preflight.checks.support.group import UNFINISHED
from preflight.core.finding import failed, passed, skipped
from tests.fakes.pool import FakePool, checks_of, stall

BAD = failed("link-fault", "bad words")
HUNG = stall()


def paths(finding, *links):
    return {(path, "copy"): finding for link in links for path in (link, link[::-1])}


def around(device, count=4):
    return [(device, other) for other in range(count) if other != device]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ({}, "healthy healthy healthy healthy"),
        (paths(BAD, (0, 2)), "faulty healthy faulty healthy"),
        (paths(BAD, *around(2)), "healthy healthy faulty healthy"),
        (paths(BAD, (1, 0), (1, 2)), "healthy faulty healthy healthy"),
        (paths(BAD, *around(0), *around(1)), "faulty faulty healthy healthy"),
        (paths(HUNG, *around(0)), "faulty healthy healthy healthy"),
        (paths(BAD, *itertools.combinations(range(4), 2)), "error error error error"),
        ({(1, "ecc"): BAD, **paths(BAD, (0, 1))}, "healthy faulty healthy healthy"),
    ],
)
def test_the_blame(script, expected):
    report = FakePool(script, cuda=4).run(level="standard")
    assert [device.verdict for device in report.devices] == expected.split()


def test_it_stops_after_three_hangs_and_an_untried_path_is_no_pass():
    pool = FakePool({"copy": HUNG}, cuda=8)
    report = pool.run(only="peer-copy")
    assert len({ends for ends, name in pool.calls if name == "round" and len(ends) == 2}) == 3
    assert {device.verdict for device in report.devices} == {"error"}


@pytest.mark.parametrize(("count", "script"), [(1, {}), (2, {"copy": skipped("no path")})])
def test_with_no_path_it_is_skipped(count, script):
    report = FakePool(script, cuda=count).run(level="standard")
    assert checks_of(report.devices[0])["peer-copy"].status == "skip"


def test_a_single_bad_link_is_not_pinned_on_one_end():
    def summary(script):
        return checks_of(FakePool(script, cuda=4).run(only="peer-copy").devices[2])[
            "peer-copy"
        ].summary

    assert "Either of the two devices" in summary(paths(BAD, (0, 2)))
    assert "Either of the two devices" not in summary(paths(BAD, *around(2)))


def test_a_device_that_has_failed_takes_no_part():
    report = FakePool({(1, "ecc"): BAD}, cuda=3).run(level="standard")
    assert checks_of(report.devices[1])["peer-copy"].status == "skip"


@pytest.mark.parametrize("count", range(2, 18))
def test_every_pair_is_in_one_round_and_a_round_has_each_device_once(count):
    ids = list(map(str, range(count)))
    schedule = list(rounds(ids))
    pairs = sorted(sorted(pair) for each in schedule for pair in each)
    assert pairs == sorted(map(sorted, itertools.combinations(ids, 2)))
    assert all(len({*itertools.chain(*each)}) == 2 * len(each) for each in schedule)
    assert len(schedule) == count - 1 + count % 2


@pytest.mark.parametrize("device", range(8))
def test_a_hang_in_a_round_is_traced_to_its_device(device):
    report = FakePool(paths(HUNG, *around(device, 8)), cuda=8).run(only="free-memory,peer-copy")
    assert [d.id for d in report.devices if d.verdict != "healthy"] == [f"cuda:{device}"]


def test_a_round_that_fails_once_is_not_retried_into_a_pass():
    script = {((0, 3), "copy"): [stall(on_device=False), passed("").with_metrics(direct=1)]}
    report = FakePool(script, cuda=4).run(only="peer-copy")
    assert {device.verdict for device in report.devices} == {"error"}


def test_wrong_data_is_kept_if_another_path_of_its_round_then_hangs():
    good = passed("").with_metrics(direct=1)
    script = {((0, 3), "copy"): [BAD, good], ((1, 2), "copy"): [UNFINISHED, HUNG]}
    report = FakePool(script, cuda=4).run(only="peer-copy")
    assert "bad words" in checks_of(report.devices[0])["peer-copy"].summary
    assert checks_of(report.devices[1])["peer-copy"].cause == "hang"


def test_a_hang_while_the_ratings_are_read_is_a_warning():
    report = FakePool({"rating": HUNG}, cuda=2).run(only="peer-copy")
    assert [checks_of(device)["peer-copy"].status for device in report.devices] == ["warn"] * 2
    assert report.ok
