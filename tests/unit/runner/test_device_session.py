"""When a call that does not return is the device's hang."""

import pytest

from preflight.core.errors import InternalError, Unavailable
from preflight.core.finding import failed, passed
from preflight.process.ipc import Call
from preflight.process.worker import WorkerLost
from tests.fakes.pool import FakePool, problems, stall

HANG, TIMEOUT = ("fail", "hang"), ("error", "timeout")


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ({"init": stall()}, HANG),
        ({"init": [stall("a"), stall("b"), stall("b")]}, HANG),
        ({"init": [stall(unkillable=True), passed("")]}, HANG),
        ({"init": [stall(), failed("wrong-result", "")]}, ("fail", "wrong-result")),
        ({"init": [stall(), passed("")]}, TIMEOUT),
        ({"init": [stall("a"), stall("b"), stall("c"), stall("c")]}, TIMEOUT),
        ({"init": stall(on_device=False)}, TIMEOUT),
        ({"init": stall(monitoring=True)}, TIMEOUT),
        ({"init": [stall(), stall("b", monitoring=True)]}, TIMEOUT),
        ({"init": stall(monitoring=True, unkillable=True)}, HANG),
        ({"init": WorkerLost("starved", Call("a", False, True), 120)}, TIMEOUT),
        ({"init": stall(on_device=False, unkillable=True)}, TIMEOUT),
        ({"init": stall(), "in_use": True}, TIMEOUT),
        ({"init": stall(), "in_use": None, "free-memory": Unavailable("")}, TIMEOUT),
        ({"init": stall(), "in_use": None}, HANG),  # `free-memory` saw it idle just before
        ({"init": WorkerLost("stopped", Call("a", False, True), 1)}, TIMEOUT),
        ({"init": WorkerLost("died", Call("a", False, True), 1)}, ("fail", "crash")),
        ({"init": WorkerLost("died", None, 1)}, ("error", "internal")),
        ({"init": InternalError("a bug")}, ("error", "internal")),
    ],
)
def test_only_a_repeat_on_an_idle_device_is_a_hang(script, expected):
    assert problems(FakePool(script).run().devices[0]) == {"init": expected}


def test_a_stall_in_a_reading_that_no_job_needs_only_warns():
    [device] = FakePool({"links": stall(monitoring=True)}).run().devices
    assert problems(device) == {"links": ("warn", "timeout")}
    assert device.probed


def test_a_stall_of_the_driver_itself_in_such_a_reading_is_not_excused():
    assert problems(FakePool({"pcie": stall()}).run().devices[0]) == {"pcie": HANG}


def test_a_driver_that_hangs_before_such_a_reading_is_not_excused():
    [device] = FakePool({"attach": stall()}).run().devices
    assert list(problems(device).values()) == [TIMEOUT]


def test_a_shared_device_is_not_given_the_work_again():
    pool = FakePool({"init": stall(), "in_use": True})
    pool.run()
    assert pool.called().count("init") == 1
