"""Occupancy: --min-free, --wait, --on-busy, and two preflights at once."""

import pytest

from tests.fakes.machine import GIB, MIB
from tests.support import ALLOCATE, CONTEXT, SYNC, until

pytestmark = pytest.mark.thorough

LITTLE = ("--only", "init,free-memory")


def test_exactly_the_minimum_is_enough(machine):
    machine.nvidia(total=32 * GIB, reserved=0, hidden=16 * GIB)
    assert machine.run("-d", "cuda", *LITTLE).code == 0
    assert machine.set("cuda", hidden=16 * GIB + 1).run("-d", "cuda", *LITTLE).code == 3
    assert machine.run("-d", "cuda", "--min-free", "15 GiB", *LITTLE).code == 0


def test_a_neighbour_with_room_to_spare_is_a_warning(machine, vendor, holder):
    run = machine.add(vendor, holders=[holder, GIB]).run("-d", vendor, *LITTLE)
    assert (run.code, run.warnings) == (0, {(f"{vendor}:0", "free-memory", "device-occupied")})
    assert machine.run("-d", vendor, "--strict", *LITTLE).code == 4


def test_a_container_does_not_name_an_innocent_process(machine, vendor, holder):
    machine.add(vendor, total=32 * GIB, holders=[holder, 25 * GIB]).in_container()
    run = machine.run("-d", vendor)
    assert run.code == 3
    assert "in another container or on the host" in run.words
    assert "sleep" not in run.words
    assert "Stop pid" not in run.words


def test_a_container_says_that_it_hides_the_holder(machine):
    machine.ascend(hidden=25 * GIB).in_container()
    assert "a container sees only its own processes" in machine.run("-d", "ascend").words


@pytest.mark.parametrize(
    ("vendor", "setup"), [("cuda", {"nvml": None}), ("ascend", {"dcmi": False})]
)
def test_without_telemetry_the_context_tells(bare, vendor, setup):
    bare.add(vendor, total=32 * GIB, **setup)
    assert bare.run("-d", vendor, "--strict", *LITTLE).code == 0
    run = bare.set(vendor, hidden=25 * GIB).run("-d", vendor)
    assert (run.code, run.failures) == (3, {(f"{vendor}:0", "free-memory", "device-occupied")})
    assert run.check("malloc", f"{vendor}:0")["status"] == "skip"


def test_an_old_nvml_still_names_the_holder(machine, holder):
    run = machine.nvidia(nvml="nvml-r470", holders=[holder, 70 * GIB]).run("-d", "cuda")
    assert run.code == 3
    assert f"pid {holder}" in run.words


def test_a_mig_instance_counts_its_own_memory(machine):
    machine.nvidia(mig=1, total=10 * GIB, name="NVIDIA H100 80GB HBM3 MIG 1g.10gb")
    run = machine.run("-d", "cuda", *LITTLE)
    assert run.check("free-memory", "cuda:0")["data"]["total_bytes"] == 10 * GIB
    assert run.device("cuda:0")["uuid"].startswith("MIG-")


def test_shared_system_memory_has_no_default_minimum(machine):
    machine.nvidia(integrated=1).file("/proc/meminfo", f"MemAvailable: {300 * 1024} kB\n")
    for device in ("cuda", "cpu"):
        run = machine.run("-d", device, *LITTLE)
        assert run.check("free-memory", f"{device}:0")["data"]["free_bytes"] == 300 * MIB
        assert run.code == 0
        assert machine.run("-d", device, "--min-free", "1G", *LITTLE).code == 3


def test_an_exclusive_gpu_with_a_process_is_busy(machine, holder):
    run = machine.nvidia(compute_mode=3, holders=[holder, GIB]).run("-d", "cuda")
    assert run.code == 3
    assert "one process at a time" in run.words


def test_wait_lets_a_device_drain(machine):
    machine.nvidia(hidden=70 * GIB)
    with machine.start("-d", "cuda", "--wait", "2m", *LITTLE) as process:
        until(lambda: "nvmlDeviceGetMemoryInfo_v2" in machine.called())
        machine.set("cuda", hidden=0)
        process.communicate()
    assert process.returncode == 0
    assert len({call.pid for call in machine.calls()}) > 1


@pytest.mark.parametrize("limits", [("--wait", "1.5"), ("--wait", "1h", "--timeout", "4s")])
def test_a_device_that_never_drains_is_busy(machine, limits):
    machine.nvidia(hidden=70 * GIB)
    assert machine.run("-d", "cuda", *limits, timeout_after=["nvmlDeviceGetMemoryInfo"]).code == 3


@pytest.mark.parametrize("selection", [(), ("--only", "malloc")])
def test_on_busy_skip_leaves_a_used_device_alone(machine, vendor, holder, selection):
    machine.add(vendor, 2).set(f"{vendor}:1", holders=[holder, GIB])
    run = machine.run("-d", vendor, "--on-busy", "skip", "--strict", *selection)
    assert (run.code, run.verdicts) == (0, {f"{vendor}:0": "healthy", f"{vendor}:1": "busy"})
    assert [device["probed"] for device in run.report["devices"]] == [True, False]
    assert not {CONTEXT[vendor], ALLOCATE[vendor]} & machine.called(f"{vendor}:1")
    assert "--on-busy skip: the device is in use" in run.words


def test_on_busy_skip_takes_no_chance_without_telemetry(machine):
    run = machine.ascend(dcmi=False).run("-d", "ascend", "--on-busy", "skip")
    assert (run.code, run.verdicts) == (0, {"ascend:0": "error"})
    assert run.warnings == {("ascend:0", "users", "not-checked")}
    assert "NOT CHECKED: no device has passed (exit 0" in run.out
    assert "aclrtSetDevice" not in machine.called()


def test_passive_makes_no_context(machine, vendor):
    run = machine.add(vendor, 2).run("-d", vendor, "--level", "passive")
    assert run.code == 0
    assert not (run.device(f"{vendor}:0")["probed"])
    assert not {CONTEXT[vendor], ALLOCATE[vendor]} & machine.called()


def test_overlapping_runs_take_turns(machine):
    machine.nvidia(compute_mode=3, on={SYNC["cuda"]: "sleep 300"}).in_container()
    processes = [machine.start("-d", "cuda", "--strict", *LITTLE) for _ in range(3)]
    outputs = [process.communicate() for process in processes]
    assert [process.returncode for process in processes] == [0, 0, 0], outputs


def test_the_wait_for_a_turn_is_bounded(machine):
    machine.nvidia(on={SYNC["cuda"]: "hang"})
    with machine.start("-d", "cuda") as first:
        until(lambda: SYNC["cuda"] in machine.called())
        second = machine.run("-d", "cuda", short_deadlines=True)
        first.kill()
    assert second.code == 3
    assert "another preflight" in second.words
