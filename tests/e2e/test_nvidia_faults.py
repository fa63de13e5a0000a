"""The states that NVIDIA documents, each laid over the readings of a real, healthy machine."""

import time

import pytest

from tests.fakes.build import HERE
from tests.fakes.machine import GIB, MIB
from tests.recordings import store
from tests.support import CONTEXT, RELEASE, until

pytestmark = pytest.mark.thorough
PASSIVE = ("--level", "passive")
PROBED = ("--skip", "malloc,rng,reduce")
H100, B200, GB200, MIG, A10G = "8x-h100", "8x-b200", "4x-gb200", "h100-mig", "a10g-aws"
LINKED = {"links": 18}


def recorded(machine, name, cards=3, **settings):
    """The first few cards of a recording, since each card costs a process."""
    recording = store.load(name)
    store.replay(machine, {**recording, "cards": recording["cards"][:cards]})
    return machine.set("cuda", **settings)


def xid(number, detail="pid=4121, name=python, Ch 00000008", card="cuda:1", instance=""):
    return f"NVRM: Xid (PCI:{{{card}}}{instance}): {number}, {detail}"


# recording, settings of card 1, check, cause, exit code
FAULTS = {
    "power brake": (H100, {"throttle": 0x88}, "thermal", "hardware-alarm", 5),
    "thermal slowdown": (H100, {"throttle": 0x48}, "thermal", "hardware-alarm", 5),
    "unhealthy route": (GB200, {"fabric_health": 0x9A}, "fabric", "fabric-not-ready", 4),
    "access timeout": (GB200, {"fabric_health": 0x6A}, "fabric", "fabric-not-ready", 4),
    "fabric configuration": (GB200, {"fabric_health": 0x2AA}, "fabric", "fabric-not-ready", 4),
    "bus reset": (B200, {"recovery_action": 6}, "health", "device-lost", 5),
    "system reboot": (B200, {"recovery_action": 7}, "health", "device-lost", 5),
    "older reset flag": (H100, {"recovery_action": "N/A", "reset_required": 1}, "health", "device-lost", 5),
    "older drain flag": (H100, {"recovery_action": "N/A", "drain_and_reset": 1}, "health", "device-lost", 5),
    "channel repair": (GB200, {"channel_repair": 1}, "memory-repair", "memory-fault", 5),
    "TPC repair under MIG": (MIG, {"tpc_repair": 1}, "memory-repair", "memory-fault", 5),
    "unrepairable memory": (GB200, {"unrepairable": 1}, "memory-repair", "memory-fault", 5),
    "SRAM threshold": (H100, {"sram_worn": 1}, "ecc", "memory-fault", 5),
    "unknown error from every query": (H100, {"nvml_error": 999}, "health", "driver-error", 1),
}  # fmt: skip

# recording, settings of all cards, settings of card 1, check, words
WARNINGS = {
    "hardware slowdown alone": (H100, {}, {"throttle": 0x08}, "thermal", "hardware slowdown"),
    "a brief power brake": (H100, {}, {"throttle_once": 0x80}, "thermal", "power brake"),
    "no thermal margin": (H100, {}, {"celsius": 87, "margin": 0}, "thermal", "87 C is the limit"),
    "IMEX recovery": (GB200, {}, {"recovery_action": 5}, "health", "IMEX"),
    "an unknown recovery action": (GB200, {}, {"recovery_action": 9}, "health", "action 9"),
    "degraded fabric bandwidth": (GB200, {}, {"fabric_health": 0xA9}, "fabric", "bandwidth is degraded"),
    "route recovery": (GB200, {}, {"fabric_health": 0xA6}, "fabric", "being recovered"),
    "one link up": (H100, LINKED, {"links_up": 1}, "links", "1 links up, while its peers have 18"),
    "link 0 not wired": (H100, {**LINKED, "first_link": 2}, {"links_up": 17}, "links", "peers have 16"),
    "Blackwell link recovery failed": (B200, LINKED, {"link_failures": 1}, "links", "1 link failure"),
    "Blackwell link integrity": (B200, LINKED, {"link_integrity": 2}, "links", "2 link failures"),
    "replays that grow": (H100, {}, {"replays_under_load": 500}, "pcie", "500 packets"),
    "fewer lanes than its peers": (H100, {}, {"width": 8}, "pcie", "peers have 16"),
    "an unknown error from the fields": (H100, {}, {"on": {"nvmlDeviceGetFieldValues": "error 999"}}, "health", "cannot be read"),
    "many graphics jobs": (H100, {}, {"graphics": [4000001, 2 * GIB, 4000002, 2 * GIB, 4000003, GIB], "hidden": 5 * GIB}, "free-memory", "shared"),
    "an unlicensed vGPU": (H100, {}, {"virtualization": 2, "licensed": 0}, "modes", "no licence"),
}  # fmt: skip

HEALTHY = {
    "a brief clock change": (H100, {"throttle_once": 0x08}),
    "many old replays": (H100, {"replays": 10**6}),
    "every card wired with 8 lanes": (H100, {"width": 8}),
    "links that MIG turned off": (MIG, LINKED),
    "Blackwell's links": (B200, LINKED),
    "an integrated GPU's placeholder link": (A10G, {"integrated": 1, "width": 1, "generation": 1}),
    "one sensor with an unknown error": (A10G, {"on": {"nvmlDeviceGetPowerUsage": "error 999"}}),
    "an idle MPS server": (H100, {"holders": [4000001, 30 * MIB], "process.4000001": "nvidia-cuda-mps-server"}),
    "pages that the kernel keeps": (GB200, {"numa_node": 2, "hidden": 150 * GIB, "pooled": 150 * GIB}),
}  # fmt: skip


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_on_its_card(machine, name):
    recording, settings, check, cause, code = FAULTS[name]
    recorded(machine, recording).set("cuda:1", **settings)
    run = machine.run(*PASSIVE, env={"CUDA_VISIBLE_DEVICES": "0,1"})
    assert run.failures == {("cuda:1", check, cause)}, run
    assert run.code == code


@pytest.mark.parametrize("name", WARNINGS)
def test_a_doubtful_state_warns_on_its_card(machine, name):
    recording, shared, settings, check, words = WARNINGS[name]
    run = recorded(machine, recording, **shared).set("cuda:1", **settings).run(*PROBED)
    assert [warning[:2] for warning in run.warnings] == [("cuda:1", check)], run
    assert run.code == 0
    assert words in run.words


@pytest.mark.parametrize("name", HEALTHY)
def test_a_harmless_state_gives_no_warning(machine, name):
    recording, settings = HEALTHY[name]
    recorded(machine, recording, cards=2, **settings)
    for card in range(int(machine.get("cuda", "count"))):
        machine.set(f"cuda:{card}", **settings)
    run = machine.run(*PROBED, "--strict")
    assert run.code == 0, run


def test_lanes_are_lost_only_below_a_known_slot(machine):
    recorded(machine, A10G).on_the_bus("cuda")
    machine.file("/sys/bus/pci/devices/max_link_width", "16\n")
    assert machine.run(*PASSIVE, "--strict").code == 0  # an idle link may narrow
    assert machine.run(*PROBED).warnings == {("cuda:0", "pcie", "degraded")}
    machine.file("/sys/bus/pci/devices/vendor", "0x1d0f\n")  # the hypervisor's own port
    assert machine.run(*PROBED, "--strict").code == 0


def test_a_plug_in_card_needs_no_bridge(machine):
    machine.nvidia(3, name="NVIDIA RTX A6000", links=4).set("cuda:2", links_up=0)
    assert machine.run(*PASSIVE, "--strict").code == 0


def test_link_counters_that_no_field_gives_are_unknown(machine):
    run = recorded(machine, B200, 1, **LINKED, lacks="fields").run(*PASSIVE)
    assert "error counts are unknown" in run.check("links", "cuda:0")["summary"]


NVLINK5 = "NETIR_LINK_EVT {} XC0 i0 Link 02 (0x02580c86 0x00000000 0x00000000 0x00000000)"


@pytest.mark.parametrize(
    ("line", "code", "found"),
    [
        (xid(149, NVLINK5.format("Fatal")), 5, "fail"),
        (xid(145, NVLINK5.format("Nonfatal")), 0, "pass"),
        (xid(109), 0, "warn"),
        (xid(54), 0, "warn"),
        *((xid(number), 5, "fail") for number in (46, 62, 110, 136, 143, 155, 156, 158)),
        *((xid(number), 0, "pass") for number in (32, 39, 60, 72, 96, 106, 126, 139)),
    ],
)
def test_an_xid_follows_the_catalogue(machine, line, code, found):
    run = recorded(machine, B200, 2).kernel_says(line).run(*PASSIVE)
    assert run.check("xid", "cuda:1")["status"] == found
    assert run.verdicts["cuda:0"] == "healthy"
    assert run.code == code


ALL_CLEAR = xid(154, "GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)")


def test_the_all_clear_line_lowers_earlier_xids(machine):
    run = recorded(machine, H100, 2).kernel_says(xid(95), ALL_CLEAR).run(*PASSIVE)
    assert run.code == 0
    assert run.warnings == {("cuda:1", "xid", "memory-fault")}
    assert machine.kernel_says(xid(95)).run(*PASSIVE).code == 5


def test_a_clean_state_long_after_an_xid_lowers_it(machine):
    until(lambda: time.monotonic() > 302, 302)  # no line can be older than the kernel
    recorded(machine, H100, 2).kernel_says(xid(48), age=301)
    assert machine.run(*PASSIVE).warnings == {("cuda:1", "xid", "memory-fault")}
    machine.set("cuda", recovery_action="N/A", reset_required=0)  # older drivers' flag says less
    assert machine.run(*PASSIVE).failures == {("cuda:1", "xid", "memory-fault")}


def test_one_instances_xid_concerns_that_instance(machine):
    recorded(machine, MIG)
    instance = f" GPU-I:{int(machine.get('cuda:1', 'gpu_instance')):02}"
    run = machine.kernel_says(xid(94, card="cuda:0", instance=instance)).run(*PASSIVE)
    assert run.warnings == {("cuda:1", "xid", "memory-fault")}


def test_a_skipped_xid_check_is_one_line_of_the_table(machine):
    lines = recorded(machine, H100).run(*PROBED).out.splitlines()
    assert "Skipped on cuda:0-2: xid; the kernel log cannot be read." in lines


def test_an_integrated_gpu_has_no_memory_rating(machine):
    machine.nvidia(integrated=1, sms=4, memory_khz=10**9)
    run = machine.run("--only", "bandwidth", "--memory", "64M", "--strict")
    assert run.code == 0, run


def test_cuda_13s_curand_is_passed_over_on_volta(bare):
    bare.nvidia(chip=70, version=13000, curand_version=10400)
    run = bare.run("--skip", "fused-reduce")
    assert run.code == 0
    assert "no code for compute capability 7.0" in run.words


def test_a_stall_in_the_inforom_blames_no_card(machine):
    recorded(machine, H100, 1, on={"nvmlDeviceValidateInforom": "hang"})
    assert machine.run(*PROBED).code == 0
    assert "nvmlDeviceValidateInforom" not in machine.called()
    run = machine.run("--only", "init,inforom", short_deadlines=True)
    assert run.verdicts == {"cuda:0": "error"}  # it was named, so it had to run
    others = "memory-sweep,compute-units,matmul,bandwidth,fused-reduce"
    run = machine.run("--level", "standard", "--skip", others, short_deadlines=True)
    assert run.code == 0, run
    assert run.warnings == {("cuda:0", "inforom", "timeout")}


def test_a_slow_shutdown_of_many_gpus_is_no_hang(machine):
    """The worker takes 4 s to end, which is past the deadline for one GPU and within that for 8."""
    recorded(machine, B200, 8).set("cuda:0", on={RELEASE["cuda"]: "linger"})
    run = machine.run("--only", "init", short_deadlines=True)
    assert run.code == 0, run


@pytest.mark.parametrize(
    ("log", "cause", "code"),
    [
        ("eth0: link up", "init-failed", 4),
        ("NVRM: nvCheckOkFailedNoLog: Check failed: Reset required [NV_ERR_RESET_REQUIRED]", "device-lost", 5),
    ],
)  # fmt: skip
def test_error_46_on_an_idle_gpu_is_not_busy(machine, log, cause, code):
    recorded(machine, H100, 2).set("cuda:1", on={CONTEXT["cuda"]: "error 46"})
    run = machine.kernel_says(log).run(*PROBED)
    assert run.failures == {("cuda:1", "init", cause)}
    assert run.code == code


def test_error_46_on_a_held_gpu_is_busy(machine, holder):
    machine.nvidia(holders=[holder, GIB], on={CONTEXT["cuda"]: "error 46"})
    machine.kernel_says("NVRM: Reset required [NV_ERR_RESET_REQUIRED]")  # of some other GPU
    assert machine.run(*PROBED).failures == {("cuda:0", "init", "device-occupied")}


def test_a_gpu_whose_basic_readings_give_unknown_errors_is_not_normal(machine):
    names = ("Name", "Temperature", "PowerUsage", "EccMode", "MigMode")
    errors = {f"nvmlDeviceGet{name}": "error 999" for name in names}
    run = recorded(machine, A10G, driver="525.89.02", on=errors).run(*PASSIVE)
    assert (run.code, run.failures) == (1, {("cuda:0", "health", "driver-error")}), run
    assert "nvmlDeviceGetName returned 999" in run.words


def test_a_framework_gets_a_gpu_in_exclusive_process_mode(machine):
    machine.nvidia(sms=4, chip=61, compute_mode=3)
    only = ("--only", "rng-uniform,gemm,torch", "--memory", "1M")
    run = machine.run("--framework", "torch", *only, env={"PYTHONPATH": str(HERE / "frameworks")})
    assert (run.code, run.check("torch", "cuda:0")["status"]) == (0, "pass"), run
    assert {"curandGenerateUniform", "cublasGemmEx"} <= machine.called()


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"confidential": 1}, "conf-compute -srs 1"),
        ({"confidential": 1, "confidential_ready": 1, "on": {"cuInit": "error 802"}}, "fabricmanager"),
        ({"on": {"cuInit": "error 802"}}, "fabricmanager"),
        ({"on": {"cuInit": "error 802", "nvmlSystemGetConfComputeState": "crash"}}, "fabricmanager"),
    ],
)  # fmt: skip
def test_the_advice_for_error_802_depends_on_confidential_computing(machine, settings, advice):
    run = machine.nvidia(**settings).run("-d", "cuda", *PASSIVE)
    assert (run.code, run.failures) == (4, {("host", "discover-cuda", "fabric-not-ready")}), run
    assert advice in run.check("discover-cuda")["fix"]


def test_a_jetson_whose_curand_has_no_code_for_it_is_sent_to_jetpack(machine):
    machine.nvidia(chip=87, on={"curandGenerateUniform": "error 201"})
    fix = machine.run("--only", "rng-uniform").check("rng-uniform", "cuda:0")["fix"]
    assert "JetPack" in fix
    assert "[cuda" not in fix
