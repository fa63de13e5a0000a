"""Which devices `pick` chooses."""

import io
import json

import pytest

from preflight import formats
from preflight.backends.base.types import Identity
from preflight.commands.fleet.report_text import reports_in
from preflight.commands.pick import validate_options
from preflight.core.errors import UsageError
from preflight.core.finding import failed, warned
from preflight.host.device_lock import DeviceLock
from preflight.runner import plan
from tests.fakes.pool import FakePool

BAD, BUSY = failed("memory-fault", ""), failed("device-occupied", "")


@pytest.mark.parametrize(
    ("script", "given", "expected"),
    [
        ({}, {}, "0,1"),
        ({(0, "ecc"): BAD}, {}, "1,2"),
        ({(1, "ecc"): warned("degraded", "")}, {}, "0,2"),
        ({"lost-devices": failed("device-lost", "")}, {"expect": 3}, "0,1"),
        ({(0, "ecc"): BAD, (1, "ecc"): BAD}, {}, 5),
        ({"free-memory": BUSY}, {"on_busy": "skip"}, 3),
        ({"disk": failed("disk-full", "")}, {}, 4),
        ({}, {"expect": 4}, 4),
        ({(0, "identify"): Identity("no visibility variable can name it")}, {}, "1,2"),
        ({(0, "free-memory"): BUSY}, {"wait": 3600}, "1,2"),
        ({"shm": warned("shm-too-small", "")}, {"strict": True}, 4),
    ],
)
def test_two_of_three(script, given, expected):
    picked = FakePool(script, cuda=3).pick(2, **given)
    assert (picked.report.exit_code or picked.variables["VISIBLE"]) == expected
    assert bool(picked.variables) == picked.report.ok


def test_it_does_not_wait_for_a_lock_that_it_does_not_need():
    pool, other = FakePool(cuda=2), DeviceLock()
    assert other.try_acquire(f"{pool.name}/0")
    assert pool.pick(1, setting="limits.deadline.lock = 3600").report.picked == ("cuda:1",)
    other.release()


def test_every_format_agrees_with_its_exit_code():
    good = FakePool({(0, "ecc"): BAD}, cuda=2).pick(1).report
    assert "HEALTHY: 1 of 2 devices passed, picked cuda:1 (exit 0" in str(good)
    assert "The job gets only cuda:1, so a failure of another device does not count." in str(good)
    assert "does not count" in formats.load("markdown").render(good)
    assert "FAULTY" in str(good).splitlines()[1]
    assert "<failure" not in formats.load("junit").render(good)
    too_few = FakePool().pick(2).report
    assert "(exit 4" in str(too_few)
    assert "1 healthy accelerator; 2 needed" in formats.load("junit").render(too_few)


def test_fleet_still_sees_the_card_that_was_passed_over():
    report = FakePool({(0, "ecc"): BAD}, cuda=2).pick(1).report
    [host] = reports_in(io.StringIO(json.dumps(report.to_dict())))
    assert host.verdict == "faulty"


def test_an_interrupted_run_picks_nothing():
    pool = FakePool()
    pool.script["release"] = lambda: setattr(pool.context, "interrupted", True)
    picked = pool.pick(1)
    assert (picked.report.exit_code, picked.variables) == (1, {})


def test_copies_between_devices_still_wait_for_their_locks():
    pool, waits = FakePool(cuda=2), []
    pool.script["copy"] = lambda: (
        waits.append(not pool.context.has_enough) or failed("internal", "")
    )
    pool.pick(1, only="init,peer-copy")
    assert set(waits) == {True}


@pytest.mark.parametrize(
    ("given", "chooses", "refused"),
    [
        ({}, True, None),
        ({"device": "opencl"}, True, "--device"),
        ({"device": "opencl"}, False, None),
        ({"only": "workdir"}, True, "--only"),
    ],
)
def test_options_that_can_give_no_device_are_refused(given, chooses, refused):
    try:
        validate_options(plan.make_options(given), chooses)
        option = None
    except UsageError as error:
        option = error.option
    assert option == refused


def test_one_healthy_device_does_not_end_the_wait_for_a_second(monkeypatch):
    pool, seen = FakePool(cuda=2), []
    # The devices are checked in turn, so the first has been counted when the second starts.
    monkeypatch.setattr(pool.context, "parallel_map", lambda work, items: [*map(work, items)])
    pool.script[1, "free-memory"] = lambda: seen.append(pool.context.has_enough) or BUSY
    pool.pick(2)
    assert seen == [False]
