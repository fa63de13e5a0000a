"""Telemetry, one scenario a row: faults, warnings, and odd machines that are healthy."""

import time

import pytest

from tests.fakes.machine import GIB
from tests.support import ALLOCATE, BRIEF, CONTEXT, until

PASSIVE = ("--level", "passive")
ALL_OPTIONAL = "ecc nvlink fabric inforom fields"

# vendor, settings of card 1, check, cause, exit code, words
FAULTS = [
    ("cuda", {"uncorrected": 2}, "ecc", "memory-fault", 5, "2 uncorrectable ECC errors"),
    ("cuda", {"uncorrected": 1, "mig": 1}, "ecc", "memory-fault", 5, "1 uncorrectable"),
    ("cuda", {"repair_pending": 1}, "memory-repair", "memory-fault", 5, "bad row is waiting"),
    ("cuda", {"repair_failed": 1}, "memory-repair", "memory-fault", 5, "could not be retired"),
    ("cuda", {"chip": 70, "repair_pending": 1}, "memory-repair", "memory-fault", 5, "bad page"),
    ("cuda", {"nvml_error": 15}, "free-memory", "device-lost", 5, "GPU_IS_LOST"),
    ("cuda", {"nvml_error": 16}, "free-memory", "device-lost", 5, "RESET_REQUIRED"),
    ("cuda", {"recovery_action": 1}, "health", "device-lost", 5, "a reset of the GPU"),
    ("cuda", {"recovery_action": 2}, "health", "device-lost", 5, "a reboot"),
    ("cuda", {"on": {"nvmlDeviceGetTotalEccErrors": "error 15"}}, "ecc", "device-lost", 5, "LOST"),
    ("cuda", {"on": {"nvmlDeviceGetEccMode": "crash"}}, "monitoring", "crash", 4, "SIGSEGV"),
    ("cuda", {"fabric": 1}, "fabric", "fabric-not-ready", 4, "not started"),
    ("cuda", {"fabric": 2}, "fabric", "fabric-not-ready", 4, "still starting"),
    ("cuda", {"fabric_status": 10}, "fabric", "fabric-not-ready", 4, "failed"),
    ("cuda", {"compute_mode": 2}, "modes", "no-permission", 4, "Prohibited"),
    ("cuda", {"hidden": 70 * GIB}, "free-memory", "device-occupied", 3, "50% is needed"),
    ("ascend", {"health": 2, "alarms": [0x80E01801], "alarm_text": "HBM multi-bit ECC"}, "health", "hardware-alarm", 5, "80E01801 HBM multi-bit ECC"),
    ("ascend", {"health": 3}, "health", "hardware-alarm", 5, "critical"),
    ("ascend", {"health": 0xFFFFFFFF}, "health", "device-lost", 5, "no longer finds"),
    ("ascend", {"uncorrected": 3}, "ecc", "memory-fault", 5, "3 uncorrectable"),
    ("ascend", {"uncorrected": 1, "ddr": 1}, "ecc", "memory-fault", 5, "1 uncorrectable"),
]  # fmt: skip
WARNINGS = [
    ("cuda", {"throttle": 0x08}, "thermal", "hardware slowdown"),
    ("cuda", {"throttle": 0x20, "celsius": 86}, "thermal", "at 86 C"),
    ("cuda", {"celsius": 90}, "thermal", "89 C is the limit"),
    ("cuda", {"width": 4}, "pcie", "4 PCIe lanes, while its peers have 16"),
    ("cuda", {"link_failures": 2}, "links", "2 link failures"),
    ("cuda", {"links_up": 16}, "links", "16 links up, while its peers have 18"),
    ("cuda", {"corrected": 10**8}, "ecc", "corrected ECC errors"),
    ("cuda", {"retired": 600}, "memory-repair", "little spare memory"),
    ("cuda", {"chip": 70, "retired": 61}, "memory-repair", "61 pages"),
    ("cuda", {"mig_pending": 1}, "modes", "turned on"),
    ("cuda", {"recovery_action": 3}, "health", "drained"),
    ("ascend", {"health": 1, "alarms": [0x81078607]}, "health", "81078607"),
    ("ascend", {"celsius": 99}, "thermal", "99 C"),
    ("ascend", {"port": 3}, "links", "ping"),
    ("ascend", {"retired": 64}, "memory-repair", "64 pages"),
]
ODD_BUT_HEALTHY = {
    "GeForce": ("cuda", {"lacks": ALL_OPTIONAL, "persistent": 0, "chip": 89}),
    "WSL": ("cuda", {"lacks": f"{ALL_OPTIONAL} utilization persistence throttle pcie", "on": {f"nvmlDeviceGetComputeRunningProcesses_v{n}": "error 3" for n in (2, 3)}}),
    "MIG instance": ("cuda", {"mig": 1, "total": 10 * GIB}),
    "unified memory": ("cuda", {"integrated": 1, "lacks": f"{ALL_OPTIONAL} pcie address"}),
    "R470": ("cuda", {"nvml": "nvml-r470", "version": 11040, "curand_version": 10300, "chip": 70}),
    "no NVML": ("cuda", {"nvml": None}),
    "idle link": ("cuda", {"generation": 1}),
    "12 of 18 links by design": ("cuda", {"links_up": 12}),
    "no bridge": ("cuda", {"name": "NVIDIA H100 PCIe", "links_up": 0, "fabric": 0}),
    "old errors": ("cuda", {"lifetime_uncorrected": 9, "corrected": 40, "retired": 3}),
    "power cap": ("cuda", {"throttle": 0x04 | 0x02 | 0x01}),
    "ECC off": ("cuda", {"ecc": 0}),
    "idle exclusive": ("cuda", {"compute_mode": 3}),
    "no DCMI": ("ascend", {"dcmi": False}),
    "DDR chip": ("ascend", {"ddr": 1, "lacks": "network_health"}),
    "vNPU": ("ascend", {"lacks": "ecc temperature health power_info network_health"}),
    "old NPU errors": ("ascend", {"lifetime_uncorrected": 4, "port": 6, "celsius": 0x7FFD}),
    "CANN 8.1": ("ascend", {"cann": "8.1"}),
}  # fmt: skip


@pytest.mark.parametrize(("vendor", "settings", "check", "cause", "code", "words"), FAULTS)
@pytest.mark.thorough
def test_a_fault_is_named_on_its_device(machine, vendor, settings, check, cause, code, words):
    run = machine.add(vendor, 2).set(f"{vendor}:1", **settings).run("-d", vendor, *PASSIVE)
    assert (run.code, run.failures - {("host", "lost-devices", cause)}) == (
        code,
        {(f"{vendor}:1", check, cause)},
    )
    assert run.verdicts[f"{vendor}:0"] == "healthy"
    assert words in run.words
    assert not {CONTEXT[vendor], ALLOCATE[vendor]} & machine.called()


@pytest.mark.parametrize(("vendor", "settings", "check", "words"), WARNINGS)
@pytest.mark.thorough
def test_slowness_heat_and_old_counters_only_warn(machine, vendor, settings, check, words):
    run = machine.add(vendor, 2).set(f"{vendor}:1", **settings).run("-d", vendor, *PASSIVE)
    assert (run.code, [warning[:2] for warning in run.warnings]) == (0, [(f"{vendor}:1", check)])
    assert words in run.words


@pytest.mark.parametrize("kind", ODD_BUT_HEALTHY)
def test_an_odd_machine_passes_without_a_warning(bare, kind):
    vendor, settings = ODD_BUT_HEALTHY[kind]
    run = bare.add(vendor, 2, **settings).run("-d", vendor, "--strict", *BRIEF)
    assert (run.code, [device["probed"] for device in run.report["devices"]]) == (
        0,
        [True, True],
    ), run


def test_a_healthy_gpu_gives_every_reading(machine):
    run = machine.nvidia(persistent=0).kernel_says("eth0: link up").run("-d", "cuda", *PASSIVE)
    skipped = {name for owner, name, _ in run.found("skip") if owner == "cuda:0"}
    probes = {"init", "malloc", "rng-uniform", "rng-normal", "fused-reduce", "tensor-cores"}
    assert skipped == {*probes, "inforom", "pcie-errors"}  # the last is the kernel's reading
    assert "persistence mode" in run.check("modes", "cuda:0")["summary"]


def test_a_corrupted_inforom_warns(machine):
    run = machine.nvidia(bad_inforom=1).run("--only", "inforom")
    assert run.warnings == {("cuda:0", "inforom", "degraded")}


def test_a_narrow_slot_is_no_fault(machine):
    machine.nvidia(width=8).pci_function(machine.get("cuda:0", "pci"), driver="nvidia")
    machine.file("/sys/bus/pci/devices/max_link_width", "8\n")
    assert machine.run("-d", "cuda", "--strict", *PASSIVE).code == 0


@pytest.mark.parametrize("cann", ["8.1", "8.5"])
@pytest.mark.thorough
def test_only_the_jobs_own_npus_count(machine, cann):
    machine.ascend(4, cann=cann).set("ascend:3", health=3)
    for visible, failures in (("0,2", set()), ("2,3", {("ascend:1", "health", "hardware-alarm")})):
        run = machine.run("-d", "npu", *PASSIVE, env={"ASCEND_RT_VISIBLE_DEVICES": visible})
        assert run.failures == failures
    assert not machine.called("ascend:1")


def test_on_busy_skip_still_reads_a_busy_device(machine, holder):
    machine.nvidia(holders=[holder, GIB], uncorrected=1)
    run = machine.run("-d", "cuda", "--on-busy", "skip")
    assert (run.code, run.failures) == (5, {("cuda:0", "ecc", "memory-fault")})
    assert not {CONTEXT["cuda"], ALLOCATE["cuda"]} & machine.called()


@pytest.mark.parametrize(
    ("fault", "call"),
    [({"fabric": 2}, "nvmlDeviceGetGpuFabricInfoV"), ({"on": {"cuInit": "error 802"}}, "cuInit")],
)
@pytest.mark.thorough
def test_wait_gives_the_fabric_time(machine, fault, call):
    with machine.nvidia(**fault).start("-d", "cuda", "--wait", "1m", *PASSIVE) as process:
        until(lambda: call in machine.called())
        machine.set("cuda", fabric=3, on={"cuInit": "error 0"})
        process.communicate()
    assert process.returncode == 0


def xid(number, card="cuda:1", detail="pid=4121, name=python, Ch 00000008"):
    return f"NVRM: Xid (PCI:{{{card}}}): {number}, {detail}"


@pytest.mark.thorough
def test_the_window_and_the_ignore_list(machine):
    machine.nvidia(2).kernel_says(xid(48), age=20)
    codes = [
        machine.run("-d", "cuda", *PASSIVE, *more).code
        for more in (
            (),
            ("--xid-window", "10s"),
            ("--ignore-xid", "79, 48"),
            ("--ignore-xid", "79"),
        )
    ]
    assert codes == [5, 0, 0, 5]


def test_syslogs_copy_serves_and_only_this_boot_counts(machine):
    machine.nvidia(2)
    assert "cannot be read" in machine.run("-d", "cuda", *PASSIVE).check("xid", "cuda:0")["summary"]
    now = time.monotonic()
    lines = [
        f"Dec 25 05:00:00 ci-07 kernel: [{at:12.6f}] NVRM: Xid (PCI:{machine.get(card, 'pci')[:-2]}): 48, x\n"
        for at, card in ((now + 9000, "cuda:0"), (now, "cuda:1"))
    ]
    machine.file("/var/log/kern.log", "".join(lines))
    assert machine.run("-d", "cuda", *PASSIVE).failures == {("cuda:1", "xid", "memory-fault")}
