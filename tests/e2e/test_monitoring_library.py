"""NVML or DCMI crashes or cannot be loaded, while the device computes well."""

import subprocess

import pytest

from tests.fakes.machine import GIB

pytestmark = pytest.mark.thorough

ONE_PROBE = ("--skip", "malloc,rng,reduce")
LIBRARY = {"cuda": "libnvidia-ml.so.1", "ascend": "libdcmi.so"}
NPU_ADDRESS = "dcmi_get_device_pcie_info_v2"


@pytest.mark.parametrize(
    ("vendor", "call"),
    [
        ("cuda", "nvmlInitWithFlags"),
        ("cuda", "nvmlDeviceGetMemoryInfo_v2"),
        ("ascend", "dcmi_init"),
        ("ascend", "dcmi_get_device_health"),
    ],
)
def test_the_probes_run_after_a_crash(machine, vendor, call):
    run = machine.add(vendor, on={call: "crash"}).run("-d", vendor, *ONE_PROBE)
    device = f"{vendor}:0"
    assert (run.code, run.device(device)["probed"]) == (0, True), run
    assert (device, "monitoring", "crash") in run.warnings
    assert {cause for *_, cause in run.warnings} == {"crash"}
    assert run.check("free-memory", device)["status"] == "pass"
    assert "SIGSEGV" in run.words


def test_a_crash_hides_neither_a_wrong_result_nor_the_readings_of_a_peer(machine):
    machine.nvidia(2).set("cuda:0", wrong="pf_add", on={"nvmlDeviceGetPciInfo_v3": "crash"})
    run = machine.set("cuda:1", uncorrected=1).run(*ONE_PROBE)
    assert run.failures == {("cuda:0", "init", "wrong-result"), ("cuda:1", "ecc", "memory-fault")}


@pytest.mark.parametrize(
    ("call", "options"),
    [
        ("nvmlInitWithFlags", ("--level", "passive")),
        ("nvmlInitWithFlags", ("--on-busy", "skip")),
        ("nvmlDeviceGetEccMode", ("--on-busy", "skip")),
    ],
)
def test_a_crash_fails_if_no_probe_follows(machine, holder, call, options):
    run = machine.nvidia(holders=[holder, GIB], on={call: "crash"}).run(*options)
    assert (run.code, run.failures) == (4, {("cuda:0", "monitoring", "crash")}), run
    assert "cuDevicePrimaryCtxRetain" not in machine.called()


def test_an_npu_keeps_its_remembered_fault_while_its_address_cannot_be_read(machine):
    options = ("-d", "ascend", "--only", "init,ecc", "--history", "history.db")
    assert machine.ascend(uncorrected=1).run(*options).code == 5
    machine.set("ascend", uncorrected=0, on={NPU_ADDRESS: "crash"})
    for _ in range(2):
        run = machine.run("-d", "ascend", *ONE_PROBE, "--history", "history.db")
        assert run.failures == {("ascend:0", "history", "memory-fault")}, run
    assert machine.set("ascend", on={NPU_ADDRESS: "error 0"}).run(*options).code == 0


def replace_library(machine, vendor, content):
    folder = machine.folder / "mounted"
    folder.mkdir()
    (folder / LIBRARY[vendor]).write_bytes(content)
    machine.add(vendor).path.insert(0, folder)
    return folder / LIBRARY[vendor]


def test_an_empty_library_is_named_in_a_warning(machine, vendor):
    path = replace_library(machine, vendor, b"")
    run = machine.run("-d", vendor, *ONE_PROBE)
    assert (run.code, run.warnings) == (0, {("host", "stub-library", "library-missing")}), run
    assert str(path) in run.check("stub-library")["summary"]


def test_a_truncated_library_that_crashes_the_loader_does_not_stop_the_probes(machine, vendor):
    folder = {"cuda": "nvml", "ascend": "dcmi"}[vendor]
    whole = (machine.libraries / folder / LIBRARY[vendor]).read_bytes()
    replace_library(machine, vendor, whole[:4096])
    run = machine.run("-d", vendor, *ONE_PROBE)
    assert (run.code, run.device(f"{vendor}:0")["probed"]) == (0, True), run
    assert (f"{vendor}:0", "monitoring", "crash") in run.warnings


@pytest.mark.parametrize(
    ("vendor", "call"),
    [
        ("cuda", "nvmlDeviceGetPowerUsage"),
        ("cuda", "nvmlDeviceGetSerial"),
        ("ascend", "dcmi_get_device_component_static_version"),
    ],
)
def test_a_crash_in_one_query_keeps_the_other_readings(machine, vendor, call):
    machine.add(vendor, uncorrected=1, on={call: "crash"})
    run = machine.run("-d", vendor, *ONE_PROBE, "--bundle", "ticket.zip")
    assert run.failures == {(f"{vendor}:0", "ecc", "memory-fault")}, run
    assert run.check("health", f"{vendor}:0")["status"] == "pass"


@pytest.mark.parametrize("options", [("--only", "health"), ("--on-busy", "skip")])
def test_unknown_errors_fail_if_no_probe_follows(machine, holder, options):
    unknown = dict.fromkeys(("nvmlDeviceGetPowerUsage", "nvmlDeviceGetEccMode"), "error 999")
    run = machine.nvidia(holders=[holder, GIB], on=unknown).run(*options)
    assert (run.code, run.failures) == (1, {("cuda:0", "health", "driver-error")}), run


@pytest.mark.parametrize("fault", ["crash", "error -8020"])
def test_an_npu_stays_reserved_for_a_job_whose_dcmi_fails(machine, fault):
    job = ("run", "-d", "ascend", "--count", "1", "--only", "init", "--")
    with machine.ascend().start(
        *job, "sh", "-c", "echo; read line", stdin=subprocess.PIPE
    ) as first:
        first.stdout.readline()
        second = machine.set("ascend", on={"dcmi_init": fault}).command(*job, "true")
        first.communicate("\n")
    assert second.code == 73, second
    assert "reserved by" in second.err
