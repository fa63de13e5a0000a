"""What counts as proof that a remembered fault is over."""

from dataclasses import replace

import pytest

from preflight.backends.base.sensors import Labels
from preflight.commands.history.clear import clear
from preflight.core.errors import DeviceError, Unavailable
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.report import time_stamp
from preflight.history import faults, store
from preflight.process.ipc import Call
from preflight.process.worker import WorkerLost
from preflight.runner import deep_level, session
from tests.fakes.pool import checks_of

BAD = failed("memory-fault", "")
SHARED = warned("device-occupied", "")
STANDARD, DEEP = {"level": "standard"}, {"level": "deep", "duration": 0}
HOUR = {"level": "deep", "duration": "1h"}
BAD_AT_100 = {"memory-sweep": BAD.with_metrics(tested_bytes=100 << 20)}
CRASH = WorkerLost("died", Call("nvmlDeviceGetSerial", False, True, None, True), 0, exit_code=-11)


def memory(amount, **more):
    return {"level": "standard", "memory": amount, **more}


def covering(mib, percent):
    metrics = {"tested_bytes": mib << 20, "tested_percent": percent}
    return {"memory-sweep": passed("").with_metrics(**metrics)}


def gemm(finding, tuned):
    return {"gemm": finding.with_metrics(tuned=tuned)}


@pytest.fixture(autouse=True)
def no_waiting_at_the_deep_level(monkeypatch):
    monkeypatch.setattr(deep_level.Rounds, "_left", lambda self: 0)


@pytest.mark.parametrize(
    ("found", "then", "script", "now", "is_cleared"),
    [
        ({"memory-sweep": BAD}, memory("256M"), {}, memory("256M"), True),
        ({"memory-sweep": BAD}, memory("256M"), {}, memory("1G"), True),
        ({"memory-sweep": BAD}, memory("256M"), {}, memory("16M"), False),
        ({"memory-sweep": BAD}, memory("256M"), covering(256, 90), STANDARD, True),
        ({"memory-sweep": BAD}, memory("256M"), covering(255, 90), STANDARD, False),
        ({"memory-sweep": BAD}, memory("100%"), covering(900, 90), STANDARD, False),
        ({"memory-sweep": BAD}, memory("50%"), covering(16, 2), memory("16M"), False),
        ({"memory-sweep": BAD}, STANDARD, {}, memory("90%"), True),
        ({"memory-sweep": BAD}, STANDARD, {}, memory("89%"), False),
        ({"memory-sweep": BAD}, STANDARD, {"free-memory": SHARED}, STANDARD, False),
        ({"burn-in": BAD}, memory("32M", **DEEP), {}, memory("4M", **DEEP), False),
        ({"malloc": BAD}, memory("32M"), {"free-memory": SHARED}, memory("4M"), True),
        ({"ecc": BAD}, memory("32M"), {}, memory("4M"), False),
        ({"ecc": BAD}, STANDARD, {}, {**STANDARD, "only": "init,ecc"}, False),
        (
            {"ecc": BAD, "gemm": Unavailable("")},
            STANDARD,
            {"gemm": Unavailable("")},
            STANDARD,
            True,
        ),
        ({"ecc": BAD}, {}, {}, {"skip": "disk,thermal"}, True),
        ({"ecc": BAD}, {"framework": "torch"}, {}, {}, True),
        ({"ecc": BAD}, STANDARD, {}, {**STANDARD, "skip": "peer-copy"}, True),
        ({"ecc": BAD}, {}, {"ecc": warned("memory-fault", "")}, {}, True),
        ({"ecc": BAD}, {}, {"labels": [CRASH, Labels()]}, {}, False),
        ({"malloc": BAD}, {}, {"labels": [CRASH, Labels()]}, {}, True),
        ({"ecc": BAD}, {}, {"ecc": passed("").with_metrics(failed_queries=1)}, {}, False),
        (
            {"ecc": BAD.with_metrics(failed_queries=1)},
            {},
            {"ecc": passed("").with_metrics(failed_queries=1)},
            {},
            True,
        ),
        ({"malloc": BAD}, {}, {"malloc": passed("").with_metrics(failed_queries=1)}, {}, True),
        ({"ecc": BAD}, {"only": "ecc"}, {}, {"only": "ecc"}, True),
        (BAD_AT_100, STANDARD, covering(98, 90), STANDARD, True),
        (BAD_AT_100, STANDARD, covering(97, 90), STANDARD, False),
        (BAD_AT_100, STANDARD, {}, STANDARD, True),
        ({"fabric": BAD}, {}, {}, {"only": "fabric"}, False),
        ({"fabric": BAD}, {}, {}, {"only": "fabric,init"}, True),
        ({"free-memory": BAD}, {}, {"free-memory": SHARED}, {}, True),
        ({"malloc": BAD}, {}, {"malloc": SHARED}, {}, False),
        ({"health": BAD}, {}, {"health": warned("driver-error", "")}, {}, False),
        (
            {"malloc": BAD},
            {},
            {"malloc": failed("device-occupied", "")},
            {"on_busy": "skip"},
            False,
        ),
        ({"malloc": BAD}, HOUR, {}, HOUR, True),
        ({"malloc": BAD}, HOUR, {}, DEEP, False),
        ({"malloc": BAD}, DEEP, {"gemm": failed("crash", "")}, DEEP, False),
        ({"malloc": BAD}, DEEP, {"burn-in": failed("timeout", "")}, DEEP, False),
        ({"malloc": BAD}, STANDARD, {"gemm": failed("crash", "")}, STANDARD, True),
        ({"torch": BAD}, {"framework": "torch"}, {}, {}, False),
        ({"torch": BAD}, {"framework": "torch"}, {}, {"framework": "torch"}, True),
        (gemm(BAD, 1), STANDARD, gemm(passed(""), 0), STANDARD, False),
        (gemm(BAD, 1), STANDARD, gemm(passed(""), 1), STANDARD, True),
        ({"xid": BAD}, {}, {}, {"xid_window": "1m"}, False),
        ({"xid": BAD}, {}, {}, {"ignore_xid": 48}, False),
        ({"xid": BAD}, {"ignore_xid": 13}, {}, {"ignore_xid": 13}, True),
        ({"ecc": BAD}, {}, {}, {"xid_window": "1m", "ignore_xid": 48}, True),
        ({"release": DeviceError("release", "device-lost")}, {}, {}, {}, True),
        (
            {"release": DeviceError("release", "device-lost")},
            {},
            {"malloc": failed("crash", "", halts=True)},
            {},
            False,
        ),
        ({"kill": False}, {"level": "passive"}, {}, {"level": "passive"}, False),
    ],
)
def test_only_an_equally_thorough_pass_clears_a_fault(run, found, then, script, now, is_cleared):
    assert run(found, cuda=1, **then).verdict == "faulty"
    [device] = run(script, cuda=1, **now).devices
    assert ("history" not in checks_of(device)) == is_cleared


def test_a_later_failure_at_a_lower_level_does_not_make_the_fault_easier_to_clear(run):
    run({"malloc": BAD}, level="standard")
    run({"malloc": BAD})
    assert run().verdict == "faulty"
    assert run(level="standard").ok


def test_a_fault_that_recurs_is_stored_once(run, stored):
    for _ in range(3):
        run({"malloc": BAD, "ecc": BAD}, cuda=1)
    [device] = stored().devices.values()
    assert sorted(fault.check for fault in device.faults) == ["ecc", "malloc"]


def test_a_fault_that_the_peers_revealed_needs_as_many_peers_to_be_cleared(run):
    same, odd = (Finding("pass", "", digests={"the result": value}) for value in "ab")
    assert run({"malloc": same, (0, "malloc"): odd}, cuda=3).verdict == "faulty"
    assert run({"malloc": same}, cuda=3, device="cuda:0").verdict == "faulty"
    assert run({"malloc": same}, cuda=3).ok


def test_a_bad_link_is_cleared_only_with_the_same_devices(run, path):
    def between(device, script=None):
        return run(script, cuda=5, device=device, **STANDARD).verdict

    broken = {(pair, "copy"): failed("link-fault", "") for pair in ((0, 2), (2, 0))}
    assert between("0,1,2", broken) == "faulty"
    assert between("0,1") == between("0,1,3") == between("1,2,3") == "faulty"
    assert between("0,1,2") == "healthy"
    assert between("0,1,2", broken) == "faulty"
    clear(str(path), ["cuda:2"])
    assert between("0,1") == "faulty"
    assert between("0,1,3") == "healthy"


def test_a_fault_that_recurs_with_less_memory_still_needs_the_larger_test(run, stored):
    for mib in (100, 50):
        run({"memory-sweep": BAD.with_metrics(tested_bytes=mib << 20)}, cuda=1, **STANDARD)
    [device] = stored().devices.values()
    assert len(device.faults) == 1
    assert run(covering(50, 90), cuda=1, **STANDARD).verdict == "faulty"


def test_the_fix_names_a_level_at_which_the_check_runs(run):
    run(level="passive", cuda=1)
    run({"identify": DeviceError("identify", "device-lost")}, level="passive", cuda=1)
    [device] = run(level="passive", cuda=1).devices
    assert (
        "run the check init again with --history, at --level quick"
        in checks_of(device)["history"].fix
    )


def test_a_run_that_began_before_the_fault_does_not_clear_it(run, monkeypatch):
    run({"malloc": BAD})
    monkeypatch.setattr(session, "time_stamp", lambda _: time_stamp(600))
    assert run().verdict == "faulty"


def test_a_fault_from_a_clock_that_was_ahead_can_be_cleared(run, monkeypatch):
    with monkeypatch.context() as ahead:
        for module in (session, faults):
            ahead.setattr(module, "time_stamp", lambda *_: time_stamp(-600))
        run({"malloc": BAD})
    assert run().ok


def test_a_remembered_fault_shows_in_the_row_and_has_the_replay_of_its_own_run(run):
    first = run({"gemm": replace(BAD, summary="a wrong tile")}, cuda=1, level="standard", seed=7)
    table = str(run(cuda=1))
    assert f"Replay: {first.replay}" in " ".join(table.split())
    [heads, row] = (
        line.split() for line in table.splitlines() if line.startswith(("dev", "cuda:0"))
    )
    assert row[heads.index("history")] == "FAIL"


def test_a_new_failure_is_not_reported_a_second_time_as_a_remembered_one(run):
    assert "history" not in checks_of(run({"malloc": BAD}).devices[0])


BROKEN_LINK = {(pair, "copy"): failed("link-fault", "") for pair in ((0, 1), (1, 0))}


def test_a_partner_that_was_left_out_of_the_copies_proves_nothing(run):
    run(BROKEN_LINK, cuda=4, device="0-2", **STANDARD)
    report = run({(1, "malloc"): failed("crash", "")}, cuda=4, **STANDARD)
    assert report.devices[0].verdict == "faulty"


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_a_partner_that_has_left_the_host_is_not_needed(run, path, stored, is_forgotten):
    assert run(BROKEN_LINK, cuda=4, device="0-2", **STANDARD).verdict == "faulty"
    state = stored()
    partner = f"{run.name}/1"
    state.devices[partner].host = "another"
    if is_forgotten:
        del state.devices[partner]
    with store.opened(str(path), write=True) as database:
        store.save(database, state)
    assert run(cuda=4, device="0,2,3", **STANDARD).ok
