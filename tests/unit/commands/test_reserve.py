"""Which devices `run` and `reserve()` get, and which they hold while they search."""

from types import SimpleNamespace

import pytest

from preflight.backends.base.types import Identity
from preflight.commands import recheck, reserve
from preflight.core import limits
from preflight.core.errors import DeviceError, Unavailable
from preflight.core.finding import OTHER_DEVICES, Finding, failed, passed, warned
from preflight.host.device_lock import DeviceLock
from preflight.host.reservation import Reservation
from preflight.runner import plan, session
from tests.fakes.pool import FakePool, checks_of, problems

BAD = failed("memory-fault", "")
BUSY = failed("device-occupied", "", in_use=True, holder=77)
SHARED = warned("device-occupied", "", in_use=True)
LOST = DeviceError("identify", "device-lost")


def free(pool):
    """Return the indices of the devices that another job could reserve now."""
    keys = [(f"{pool.name}/{index}",) for index in range(sum(pool.counts.values()))]
    return [keys.index(key) for key in Reservation(None, "other").available(keys).free]


def digest(value):
    return Finding("pass", "", digests={"the result": value})


@pytest.mark.parametrize(
    ("script", "count", "picked"),
    [
        ({}, 2, [0, 1]),
        ({}, None, [0, 1, 2, 3]),
        ({(0, "ecc"): BAD}, 2, [1, 2]),
        ({(0, "identify"): LOST}, 2, [1, 2]),
        ({(0, "free-memory"): BUSY}, 2, [1, 2]),
        ({(0, "free-memory"): SHARED}, 2, [1, 2]),
        ({(0, "free-memory"): SHARED, (2, "ecc"): BAD, (3, "ecc"): BAD}, 2, [0, 1]),
        ({"free-memory": SHARED}, 1, [3]),
        ({"malloc": digest("a"), (1, "malloc"): digest("b")}, 3, [0, 2, 3]),
        ({"malloc": digest("a"), (1, "malloc"): digest("b")}, 2, [0, 2]),
        ({"lost-devices": failed("device-lost", "")}, 1, [0]),
        ({"device-nodes": warned("no-permission", "", applies_to=OTHER_DEVICES)}, 1, [0]),
    ],
)
def test_it_gets_healthy_devices_and_holds_only_those(script, count, picked):
    pool = FakePool(script, cuda=4)
    result = pool.reserve(count, strict="device-nodes" in script)
    assert result.report.picked == tuple(f"cuda:{index}" for index in picked)
    assert result.variables == {"VISIBLE": ",".join(map(str, picked))}
    assert free(pool) == sorted({0, 1, 2, 3} - set(picked))
    pool.reservation.close()


@pytest.mark.parametrize(
    ("script", "count", "verdict", "reason"),
    [
        ({}, 3, "environment", "2 healthy accelerators; 3 needed"),
        ({(0, "ecc"): BAD}, 2, "faulty", "1 healthy accelerator; 2 needed"),
        ({(0, "ecc"): BAD}, None, "faulty", "1 healthy accelerator; 2 needed"),
        ({(0, "free-memory"): BUSY}, 2, "busy", "1 healthy accelerator; 2 needed"),
        ({"disk": failed("disk-full", "")}, 1, "environment", "the host did not pass"),
        ({"lost-devices": failed("device-lost", "")}, None, "faulty", "the host did not pass"),
    ],
)
def test_a_refused_job_holds_nothing(script, count, verdict, reason):
    pool = FakePool(script, cuda=2)
    result = pool.reserve(count)
    assert (result.report.verdict, result.reason, result.variables) == (verdict, reason, {})
    assert free(pool) == [0, 1]


def test_a_search_for_an_idle_device_holds_one_at_a_time():
    pool, seen = FakePool(cuda=2), []
    pool.script["free-memory"] = lambda: seen.append(len(free(pool))) or SHARED
    assert pool.reserve(1).report.ok
    assert seen == [1, 1]
    pool.reservation.close()


def test_a_device_that_fails_with_the_others_is_replaced():
    script = {
        ((a, b), "copy"): failed("link-fault", "") for a, b in ((0, 1), (0, 2), (1, 0), (2, 0))
    }
    pool = FakePool(script, cuda=4)
    assert pool.reserve(3, level="standard").report.picked == ("cuda:1", "cuda:2", "cuda:3")
    pool.reservation.close()


def test_a_device_that_the_job_does_not_get_is_not_blamed_for_the_missing_group_checks():
    pool = FakePool({(0, "free-memory"): SHARED}, cuda=2)
    [passed_over, _] = pool.reserve(1, level="standard").report.devices
    assert (
        checks_of(passed_over)["peer-copy"].summary
        == "not run, since the job does not get this device"
    )
    pool.reservation.close()


def test_a_device_that_cannot_be_identified_is_reported_even_if_the_job_did_not_need_it():
    pool = FakePool({(1, "identify"): LOST}, cuda=2)
    report = pool.reserve(1).report
    assert report.ok
    assert problems(report.devices[1]) == {"init": ("fail", "device-lost")}
    pool.reservation.close()


def test_another_vendors_driver_does_not_stop_a_job():
    broken = failed("library-missing", "")
    pool = FakePool({("ascend", "stub-library"): broken}, cuda=2, ascend=1)
    assert pool.pick(1).report.picked == ("cuda:0",)
    pool = FakePool({"stub-library": broken}, cuda=2, ascend=1)
    assert pool.pick(1).report.verdict == "environment"


def test_it_waits_for_a_busy_device_and_says_who_has_it(monkeypatch):
    monkeypatch.setattr(reserve, "_BUSY_PAUSE", 0)
    pool, said = FakePool({"free-memory": [BUSY, BUSY, passed("")]}), []
    assert pool.reserve(1, said.append, wait="1h").report.ok
    assert said == [{"cuda:0": "in use by pid 77, which has not reserved it"}] * 2
    pool.reservation.close()


@pytest.mark.parametrize(
    ("script", "count", "options"),
    [
        ({"disk": failed("disk-full", "")}, 1, {}),
        ({"lost-devices": failed("device-lost", "")}, None, {}),
        ({}, 1, {"expect": 2}),
        ({"lost-devices": failed("device-lost", "")}, 1, {"expect": 2}),
    ],
)
def test_it_does_not_wait_on_a_host_that_will_refuse_the_job(script, count, options):
    pool = FakePool({**script, "free-memory": BUSY})
    assert not pool.reserve(count, pytest.fail, wait="1h", **options).report.ok


def test_a_reserved_device_is_named_with_its_holder():
    first, second = FakePool(), FakePool()
    second.name = first.name
    assert first.reserve(1).report.ok
    [device] = second.reserve(1).report.devices
    assert "reserved by" in checks_of(device)["lock"].summary
    assert second.called() == ["identify"]
    first.reservation.close()


@pytest.mark.parametrize(("deadline", "verdict"), [(0, "busy"), (3600, "healthy")])
def test_another_preflights_probe_is_waited_for_without_wait(deadline, verdict):
    pool, other = FakePool(), DeviceLock()
    assert other.try_acquire(f"{pool.name}/0")
    pool.context.pause = lambda *_: other.release()
    with limits.in_force({"deadline.lock": deadline}):
        assert pool.reserve(1, pytest.fail).report.verdict == verdict
    other.release()
    pool.reservation.close()


def test_the_cpu_needs_no_lock():
    pools = [FakePool({"identify": Identity("a processor")}, cpu=1) for _ in range(2)]
    assert [pool.reserve(1).report.picked for pool in pools] == [("cpu:0",)] * 2


def test_a_run_that_is_out_of_time_checks_no_further_device():
    pool = FakePool(cuda=3)
    pool.script[0, "init"] = lambda: setattr(pool.context, "interrupted", True) or BAD
    assert pool.reserve(1).reason == "interrupted"
    assert pool.called(1) == ["identify"]


@pytest.mark.parametrize(
    ("given", "is_job_running", "level", "checks"),
    [
        ({"only": "burn-in"}, False, "standard", {"init"}),
        ({"only": "gemm,ecc"}, False, "standard", {"init", "gemm", "ecc"}),
        ({"only": "gemm,ecc", "memory": "1G"}, True, "quick", {"init", "ecc"}),
        ({"only": "ecc", "level": "passive", "wait": 5}, False, "quick", {"init", "ecc"}),
    ],
)
def test_a_recheck_repeats_the_same_checks_but_no_long_load(given, is_job_running, level, checks):
    first = plan.make_options({**given, "expect": 4, "strict": True})
    again = recheck.options_of(first, ["cuda:1"], is_job_running)
    assert {check.name for check in plan.planned(again)} == checks
    assert (again.level, again.expect, again.wait, again.strict) == (level, 1, 0, False)
    assert recheck.options_of(first).expect == 4


def test_a_job_checks_and_holds_no_more_devices_than_it_needs():
    pool = FakePool(cuda=3)
    assert pool.reserve(1).report.ok
    assert pool.called(1) == ["identify"]
    pool.reservation.close()


def test_a_device_that_was_given_back_is_checked_only_once_more():
    script = {(0, "free-memory"): SHARED, (1, "ecc"): BAD, (2, "ecc"): BAD}
    pool = FakePool(script, cuda=3)
    assert pool.reserve(1).report.picked == ("cuda:0",)
    assert pool.called(0).count("init") == 2
    pool.reservation.close()


def test_it_does_not_wait_for_a_faulty_device():
    pool = FakePool({"ecc": BAD})
    pool.context.pause = lambda *_: None
    assert pool.reserve(1, pytest.fail, wait="1h").report.verdict == "faulty"


def test_a_device_that_is_healthy_is_not_taken_for_a_busy_one():
    pool, said = FakePool({(1, "free-memory"): BUSY}, cuda=2), []
    pool.context.pause = lambda *_: setattr(pool.context, "interrupted", True)
    pool.reserve(2, said.append, wait="1h")
    assert [list(each) for each in said] == [["cuda:1"]]


def test_a_run_that_is_out_of_time_takes_no_device():
    pool = FakePool()
    pool.script["lost-devices"] = lambda: setattr(pool.context, "timeout", 1e-9) or passed("")
    assert not pool.reserve(1).report.ok
    assert pool.called() == ["identify"]


def test_too_few_devices_are_no_matter_of_who_holds_them():
    first, second = FakePool(), FakePool()
    second.name = first.name
    assert first.reserve(1).report.ok
    assert second.reserve(2).report.verdict == "environment"
    first.reservation.close()


def test_without_an_interpreter_nothing_is_reserved_or_checked():
    launcher, pool = SimpleNamespace(refusal="no Python"), FakePool()
    arguments = (pool.options(), launcher, pool.context)
    picked = reserve.reserve(Reservation(None, "job"), 1, *arguments)
    for report in (picked.report, session.run(*arguments)):
        assert problems(report) == {"run": ("error", "no-interpreter")}


@pytest.mark.parametrize("level", ["quick", "standard"])
def test_a_check_that_had_to_run_fails_a_device_before_the_job_gets_it(level):
    pool = FakePool({(0, "malloc"): Unavailable("no")}, cuda=2)
    only = "malloc,init" if level == "quick" else "malloc,init,gemm"
    report = pool.reserve(1, only=only, level=level).report
    assert problems(report.devices[0]) == {"malloc": ("fail", "check-unavailable")}
    assert report.picked == ("cuda:1",)
    pool.reservation.close()


def test_a_check_that_had_to_run_also_fails_next_to_a_group_check():
    report = FakePool({"malloc": Unavailable("no")}, cuda=2).run(only="malloc,init,peer-copy")
    assert problems(report.devices[0]) == {"malloc": ("fail", "check-unavailable")}


def test_a_device_that_was_skipped_is_not_called_probed():
    report = FakePool({"malloc": BUSY}).run(on_busy="skip")
    assert not report.devices[0].probed
