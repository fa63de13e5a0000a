"""When the firmware version is read from a device on which that is slow."""

import pytest

from preflight.backends.base.sensors import Labels
from preflight.core.errors import DeviceError
from preflight.core.finding import Finding, failed
from tests.fakes.pool import FakePool, problems, stall

SLOW = {"labels": Labels(serial="123", is_firmware_slow=True), "firmware": "7.7"}
WRONG = failed("wrong-result", "")
DOUBTFUL = Finding("error", "", "wrong-result", fails_if_peer_passes=True)


@pytest.mark.parametrize(
    ("script", "level", "firmware"),
    [
        ({}, "passive", None),
        ({}, "quick", None),
        ({}, "standard", "7.7"),
        ({"init": WRONG}, "quick", "7.7"),
        ({"init": WRONG}, "standard", "7.7"),
        ({"malloc": DOUBTFUL}, "quick", "7.7"),
        ({"ecc": failed("memory-fault", "")}, "passive", "7.7"),
        ({"free-memory": failed("device-occupied", "")}, "quick", None),
        ({"init": stall()}, "quick", None),
        ({"health": failed("device-lost", "", halts=True)}, "quick", None),
        ({"labels": Labels(firmware="96.00"), "init": WRONG}, "standard", "96.00"),
    ],
)
def test_it_is_read_for_a_failed_device_and_from_the_standard_level(script, level, firmware):
    pool = FakePool({**SLOW, **script})
    [device] = pool.run(level=level).devices
    assert device.firmware == firmware
    assert pool.called().count("firmware") == (firmware == "7.7")


def test_a_stall_keeps_the_serial_number():
    report = FakePool({**SLOW, "firmware": stall(monitoring=True)}).run(level="standard")
    [device] = report.devices
    assert (report.exit_code, device.serial) == (0, "123")
    assert problems(device) == {"labels": ("warn", "timeout")}


@pytest.mark.parametrize("fault", [stall(monitoring=True), DeviceError("a call", "crash")])
def test_a_failed_query_leaves_the_failure_of_the_device_as_it_is(fault):
    [device] = FakePool({**SLOW, "init": WRONG, "firmware": fault}).run(only="init").devices
    assert problems(device)["init"] == ("fail", "wrong-result")
    assert (device.serial, problems(device)["labels"][0]) == ("123", "warn")


def test_history_sees_no_change_between_runs_that_read_it_and_runs_that_do_not(tmp_path):
    reports, host = [], FakePool().name
    for level in ("quick", "standard", "quick"):
        pool = FakePool(SLOW)
        pool.name = host
        reports.append(pool.run(level=level, history=tmp_path / "history.db"))
    assert [report.devices[0].firmware for report in reports] == [None, "7.7", None]
    assert [report.changes for report in reports] == [(), (), ()]
