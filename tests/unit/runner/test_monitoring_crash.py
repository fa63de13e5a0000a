"""What a crash in the monitoring library does to the verdict and to the history."""

from preflight.core.finding import failed, passed
from preflight.process.ipc import Call
from preflight.process.worker import WorkerLost
from tests.fakes.pool import FakePool, problems

CRASH = WorkerLost("died", Call("nvmlInit", True, False, None, True), 0, -11)


def test_a_crash_between_two_devices_warns_on_both():
    report = FakePool({"copy": [CRASH, passed("").with_metrics(direct=1)]}, cuda=2).run(
        level="standard"
    )
    assert [problems(device) for device in report.devices] == [
        {"monitoring": ("warn", "crash")}
    ] * 2


def test_a_busy_device_stays_busy():
    busy = failed("device-occupied", "in use", in_use=True)
    report = FakePool({"free-memory": busy, "ecc": [CRASH, passed("")]}).run()
    assert report.verdict == "busy"


def test_a_check_that_passes_without_its_readings_clears_no_fault(tmp_path):
    def run(script):
        pool = FakePool(script)
        pool.name = name
        return pool.run(history=tmp_path / "history.db")

    name = FakePool().name
    assert run({"free-memory": failed("device-lost", "GPU_IS_LOST")}).exit_code == 5
    [device] = run({"free-memory": [CRASH, passed("")]}).devices
    assert problems(device) == {"monitoring": ("warn", "crash"), "history": ("fail", "device-lost")}
    assert run({}).ok


def test_a_passive_run_without_a_crash_ends_the_problem(tmp_path):
    first, second = FakePool({"ecc": [CRASH, passed("")]}), FakePool()
    second.name = first.name
    options = {"history": tmp_path / "history.db", "level": "passive"}
    assert first.run(**options).exit_code == 4
    assert "cuda:0: environment (crash) -> healthy" in second.run(**options).changes
