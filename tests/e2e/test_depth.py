"""The standard and deep levels."""

import json
import re
import signal

import pytest

from tests.fakes.machine import GIB, MIB
from tests.support import ALLOCATE, CONTEXT, until

pytestmark = pytest.mark.thorough

DEPTH = ["memory-sweep", "compute-units", "matmul", "gemm", "bandwidth"]
SMALL = ("--memory", "8MiB")
CHUNKS_START = 32 * MIB  # on a stand-in's card, after what the sweep holds back


def only(machine, name, *more, device="all", **run):
    more = more if "peer-copy" not in name or "--memory" in more else (*more, *SMALL)
    return machine.run("-d", device, "--only", name, *more, **run)


def test_the_cpu_passes_the_standard_level(machine):
    run = machine.run("-d", "cpu", "--level", "standard", "--memory", "64M", "--strict")
    assert (run.code, {run.check(name, "cpu:0")["status"] for name in DEPTH}) == (0, {"pass"})
    data = run.check("memory-sweep", "cpu:0")["data"]
    assert data["bytes"] == 64 * MIB
    assert data["gb_per_s"] > 0
    units = run.check("compute-units", "cpu:0")["data"]
    assert units["reached"] == units["units"] >= run.check("discover-cpu")["data"]["cores"]


def test_healthy_accelerators_pass_it_and_leak_nothing(machine, vendor):
    machine.add(vendor, 2, sms=8)
    run = machine.run("-d", vendor, "--level", "standard", *SMALL, "--skip", "fused-reduce")
    assert (run.code, run.warnings) == (0, set()), run
    statuses = {n: run.check(n, f"{vendor}:1")["status"] for n in (*DEPTH, "peer-copy")}
    assert [name for name, status in statuses.items() if status != "pass"] == (
        ["compute-units"] if vendor == "ascend" else []
    )
    assert "leak" not in machine.called()


def test_the_sweep_takes_nine_tenths_in_chunks_that_back_off(machine, vendor):
    machine.add(vendor, total=GIB, reserved=300 * MIB, largest_block=50 * MIB, sms=8)
    run = only(machine, "memory-sweep")
    data = run.check("memory-sweep", f"{vendor}:0")["data"]
    assert (run.code, data["bytes"]) == (0, pytest.approx(0.9 * data["free_bytes"], abs=MIB))


@pytest.mark.parametrize(("given", "status"), [(48, "warn"), (32, "fail")])
def test_a_sweep_that_is_refused_its_memory_says_so(machine, given, status):
    run = only(machine.nvidia(allocatable=given * MIB, sms=8), "memory-sweep", "--memory", "1G")
    check = run.check("memory-sweep", "cuda:0")
    assert (check["status"], check["cause"]) == (status, "out-of-memory")


def test_the_cpus_sweep_stays_within_its_cgroup(machine):
    machine.file("/proc/self/cgroup", "0::/\n")
    machine.file("/sys/fs/cgroup/memory.max", f"{201 * MIB}\n")
    machine.file("/sys/fs/cgroup/memory.current", f"{MIB}\n")
    for more, covered in (((), 50), (("--memory", "10%"), 20), (("--memory", "1T"), 180)):
        run = only(machine, "memory-sweep", *more, device="cpu")
        assert run.check("memory-sweep", "cpu:0")["data"]["bytes"] == covered * MIB


@pytest.mark.parametrize("value", [0, 1])
def test_a_stuck_bit_is_found(machine, vendor, value):
    machine.add(vendor, sms=8, largest_block=32 * MIB, stuck=[CHUNKS_START + 0x2BCDEF5, 6, value])
    run = only(machine, "memory-sweep", "--memory", "64M")
    assert (run.code, run.failures) == (5, {(f"{vendor}:0", "memory-sweep", "memory-fault")})
    data = run.check("memory-sweep", f"{vendor}:0")["data"]
    assert (data["offsets"], data["bad_bits"]) == ([0x2BCDEF0], "0x0000400000000000")


def test_addresses_that_are_aliased_across_chunks_are_found(machine, vendor):
    alias = [CHUNKS_START + MIB, CHUNKS_START + 41 * MIB, 1 << 16]
    machine.add(vendor, sms=8, largest_block=32 * MIB, alias=alias)
    run = only(machine, "memory-sweep", "--memory", "64M")
    assert (run.code, run.failures) == (5, {(f"{vendor}:0", "memory-sweep", "memory-fault")})
    assert "Offset 0x100000 held the address of 0x2900000" in run.words


@pytest.mark.parametrize(
    ("kernel", "check", "kind"),
    [
        ("pf_chain_fp32", "compute-units", "fp32"),
        ("pf_chain_special", "compute-units", "special functions"),
        ("pf_chain_shuffles", "compute-units", "shuffles"),
        ("pf_chain_fp16", "compute-units", "fp16"),
        ("pf_chain_bf16", "compute-units", "bf16"),
        ("pf_chain_fp32_range", "compute-units", "fp32 over its range"),
        ("pf_chain_fp64_range", "compute-units", "fp64 over its range"),
        ("pf_chain_conversions", "compute-units", "conversions"),
        ("pf_chain_registers", "compute-units", "registers"),
        ("pf_chain_shared", "compute-units", "shared memory"),
        ("pf_matmul_tf32", "matmul", "tf32"),
    ],
)
def test_one_bad_sm_is_named(machine, kernel, check, kind):
    run = only(machine.nvidia(sms=8, bad_sm=7, bad_kernel=kernel), check)
    assert (run.code, run.failures) == (5, {("cuda:0", check, "wrong-result")})
    assert f"1 of 8 SMs gave wrong answers: SM 7, {kind}." in run.words


@pytest.mark.parametrize(
    ("kernel", "check"), [("pf_chain_fp32", "compute-units"), ("pf_matmul_bf16", "matmul")]
)
def test_an_sm_that_is_wrong_only_in_long_work_is_named(machine, kernel, check):
    run = only(machine.nvidia(sms=4, bad_sm=3, bad_kernel=kernel, bad_after_repeats=100), check)
    assert run.failures == {("cuda:0", check, "wrong-result")}


def test_a_pass_says_how_many_sms_it_reached(machine):
    run = only(machine.nvidia(), "compute-units", "-v")
    assert (run.code, run.warnings) == (0, set())
    assert "132 of 132 SMs" in run.words


def test_sms_that_were_not_reached_warn(machine):
    run = only(machine.nvidia(sms=3, sms_reached=2), "compute-units")
    assert (run.code, run.warnings) == (0, {("cuda:0", "compute-units", "not-checked")})
    assert "only 2 of 3 SMs" in run.words


def test_a_block_that_moved_blames_no_sm_by_name(machine):
    run = only(
        machine.nvidia(sms=4, bad_sm=2, moves_sm=2, bad_kernel="pf_chain_fp32"), "compute-units"
    )
    assert run.code == 5
    assert "work that moved between units, fp32" in run.words


def test_the_quick_level_reaches_past_the_cache(machine):
    machine.nvidia(sms=4, l2=5 * MIB, stuck=[19 * MIB + 3, 2, 1])
    run = only(machine, "malloc")
    assert (run.code, run.check("malloc", "cuda:0")["data"]["offsets"]) == (5, [19 * MIB])
    assert only(machine.set("cuda", allocatable=16 * MIB), "malloc").code == 0


@pytest.mark.parametrize("kernel", ["pf_sweep", "pf_chain_int32", "pf_matmul_int8"])
def test_a_kernel_that_does_nothing_never_passes(machine, kernel):
    run = only(machine.nvidia(sms=4, idle_kernel=kernel), ",".join(DEPTH[:3]), *SMALL, "--strict")
    assert run.code in (1, 5)


def test_sms_that_are_all_wrong_alike_fail_only_beside_a_twin_that_passes(machine):
    machine.nvidia(2, sms=8).set("cuda:0", bad_sm=-1, bad_kernel="pf_matmul_bf16")
    alone = only(machine, "matmul", device="cuda:0")
    assert alone.code == 1
    assert alone.found("error") == {("cuda:0", "matmul", "wrong-result")}
    assert "all SMs agree with each other in bf16" in alone.words
    assert only(machine, "matmul").verdicts == {"cuda:0": "faulty", "cuda:1": "healthy"}


def test_one_wrong_tile_fails_an_npu(machine):
    run = only(machine.ascend(wrong="aclnnMatmul", wrong_every=7), "matmul")
    assert run.code == 5
    assert "tile 16383, tf32" in run.words


@pytest.mark.parametrize(
    ("vendor", "settings", "kinds"),
    [
        ("cuda", {"chip": 70, "ptx": "7.4"}, ["fp16"]),
        ("cuda", {"chip": 75, "ptx": "7.4"}, ["fp16", "int8"]),
        ("cuda", {"chip": 52, "ptx": "7.4"}, None),
        ("ascend", {"first_generation": 1}, ["fp16"]),
    ],
)
def test_a_chip_skips_the_units_that_it_lacks(machine, vendor, settings, kinds):
    machine.add(vendor, sms=4, **settings)
    run = machine.run("--level", "standard", *SMALL, "--skip", "fused-reduce", "--strict")
    assert (run.code, run.check("matmul", f"{vendor}:0")["data"].get("kinds")) == (0, kinds)
    assert "leak" not in machine.called()


@pytest.mark.parametrize("way", ["within", "download", "upload"])
def test_bandwidth_verifies_its_copies(machine, vendor, way):
    run = only(machine.add(vendor, sms=4, drops=way), "bandwidth", *SMALL)
    # An NPU's memory is written and read over its link, so the two cannot be told apart.
    cause = "link-fault" if vendor == "cuda" and way != "within" else "memory-fault"
    assert (run.code, run.failures) == (5, {(f"{vendor}:0", "bandwidth", cause)})


def test_slowness_only_warns(machine):
    run = only(machine.nvidia(sms=4, memory_khz=10**9), "bandwidth", "--memory", "64M")
    assert (run.code, run.warnings) == (0, {("cuda:0", "bandwidth", "degraded")})
    assert "of its theoretical peak" in run.words


def test_a_device_far_behind_its_peers_warns(machine):
    machine.nvidia(2, sms=4).set("cuda:1", copy_gb_per_s=1500)
    run = only(machine.set("cuda", memory_khz=0, lacks="pcie"), "bandwidth", "--memory", "64M")
    assert run.code == 0
    assert ("cuda:1", "bandwidth", "degraded") in run.warnings


def test_a_device_whose_links_corrupt_is_named(machine, vendor):
    machine.add(vendor, 4, sms=4).set(f"{vendor}:2", bad_link=[0, 1, 3])
    run = only(machine, "peer-copy")
    assert (run.code, run.failures) == (5, {(f"{vendor}:2", "peer-copy", "link-fault")})


def test_two_bad_devices_do_not_condemn_the_rest(machine):
    machine.nvidia(4, sms=4).set("cuda:0", bad_link=[1, 2, 3]).set("cuda:1", bad_link=[0, 2, 3])
    assert list(only(machine, "peer-copy").verdicts.values()) == ["faulty"] * 2 + ["healthy"] * 2


def test_a_path_that_there_was_no_time_for_is_no_pass(machine):
    machine.nvidia(4, sms=4, dead_link=[0])
    run = only(machine, "init,peer-copy", "--timeout", "4s", timeout_after=["cuMemcpyPeer"])
    assert (run.code, set(run.verdicts.values())) == (1, {"error"})


def test_one_bad_link_names_both_its_ends(machine):
    run = only(machine.nvidia(3, sms=4).set("cuda:2", bad_link=[0]), "peer-copy")
    assert run.verdicts == {"cuda:0": "faulty", "cuda:1": "healthy", "cuda:2": "faulty"}
    assert "Either of the two devices" in run.words


def test_a_host_where_every_link_hangs_blames_no_device(machine):
    run = only(machine.nvidia(2, sms=4, dead_link=[0, 1]), "peer-copy", short_deadlines=True)
    assert (run.code, run.found("error")) == (1, {(f"cuda:{i}", "peer-copy", "hang") for i in "01"})
    assert "ACS" in run.words


def test_copies_without_peer_access(machine):
    run = only(machine.nvidia(2, sms=4, peer_access=0).ascend(2, peer_access=0), "peer-copy")
    assert run.check("peer-copy", "cuda:0")["data"] == {
        "peers": ["cuda:1"],
        "direct": 0,
        "devices": 2,
    }
    assert run.check("peer-copy", "ascend:0")["cause"] == "check-unavailable"


def test_a_device_whose_copies_are_slow_warns(machine, vendor):
    machine.add(vendor, 4, sms=4).set(f"{vendor}:1", peer_speed=10)
    run = only(machine, "peer-copy", "--memory", "32M")
    assert (run.code, run.warnings) == (0, {(f"{vendor}:1", "peer-copy", "degraded")})
    assert run.check("peer-copy", f"{vendor}:0")["metrics"]["best_gb_per_s"] == pytest.approx(370)


def test_a_gpu_that_was_built_with_no_bridge_does_not_warn(machine):
    machine.nvidia(4, sms=4, no_switch=1).set("cuda:1", peer_speed=10, pcie_only=1)
    run = only(machine, "peer-copy", "--memory", "32M")
    assert (run.code, run.warnings) == (0, set())


def test_a_link_that_corrupts_only_a_kernels_reads_is_found(machine):
    run = only(machine.nvidia(3, sms=4).set("cuda:2", bad_peer_reads=1), "peer-copy")
    assert (run.code, run.failures) == (5, {("cuda:2", "peer-copy", "link-fault")})
    assert "a kernel's reads" in run.words


def test_the_contexts_for_peer_copies_are_made_together(machine, vendor):
    only(machine.add(vendor, 3, sms=4), "peer-copy")
    names = [
        call.name for call in machine.calls() if call.name in (CONTEXT[vendor], ALLOCATE[vendor])
    ]
    assert names[:3] == [CONTEXT[vendor]] * 3


def test_a_busy_device_takes_no_part_in_peer_copies(machine):
    machine.nvidia(3, sms=4).set("cuda:1", hidden=70 * GIB)
    run = only(machine, "free-memory,peer-copy")
    assert (run.code, run.check("peer-copy", "cuda:0")["data"]["peers"]) == (3, ["cuda:2"])
    assert "cuDevicePrimaryCtxRetain" not in machine.called("cuda:1")


def test_counters_are_read_again_after_the_load(machine, vendor):
    run = only(machine.add(vendor, uncorrected_under_load=1), "init,ecc")
    assert (run.code, run.failures) == (5, {(f"{vendor}:0", "ecc", "memory-fault")})
    assert "after the load" in run.words


def test_deep_repeats_with_fresh_seeds_and_stops_at_a_fault(machine):
    machine.nvidia(wrong="pf_add", wrong_every=7, celsius=71)
    run = only(machine, "init,thermal", "--level", "deep")
    assert (run.code, run.check("soak", "cuda:0")["data"]["rounds"]) == (5, 7)
    assert run.check("soak", "cuda:0")["data"]["hottest_celsius"] == 71
    summary = run.check("init", "cuda:0")["summary"]
    assert summary.startswith("in round 7, with seed ")
    assert str(run.report["seed"]) not in summary


def test_deep_ends_after_its_duration(machine):
    machine.nvidia(sms=1, celsius=71)
    run = only(machine, "matmul,thermal", "--level", "deep", "--duration", "1s")
    assert (run.code, run.check("soak", "cuda:0")["data"]["hottest_celsius"]) == (0, 71)


def test_an_interrupted_soak_reports_what_it_has(machine):
    arguments = ("--level", "deep", "--only", "memory-sweep", *SMALL, "--format", "json")
    with machine.nvidia(sms=4).start(*arguments) as process:
        until(lambda: "%, " in process.stderr.readline())  # the bar
        process.send_signal(signal.SIGTERM)
        out, _ = process.communicate()
    checks = {check["name"]: check for check in json.loads(out)["devices"][0]["checks"]}
    assert (checks["memory-sweep"]["status"], checks["soak"]["cause"]) == ("pass", "interrupted")
    assert checks["soak"]["data"]["rounds"] > 1


def test_an_npu_verifies_its_copies_in_memory_by_itself(machine):
    run = only(machine.ascend(), "bandwidth", "--memory", "256M", "--log-file", "trace")
    copies = re.findall(r"aclrtMemcpy\(<.*?>, (\d+),", (machine.cwd / "trace").read_text())
    assert run.code == 0
    assert 0 < sum(map(int, copies)) < 64 * MIB


def traced_sweep(machine, size):
    """Return the check, and the share of its bytes that crossed to or from the host."""
    run = only(machine, "memory-sweep", "--memory", size, "--log-file", "trace")
    copies = re.findall(r"aclrtMemcpy\(<.*?>, (\d+),", (machine.cwd / "trace").read_text())
    check = run.check("memory-sweep", "ascend:0")
    return check, sum(map(int, copies)) / check["data"]["bytes"]


def test_an_npu_sweeps_its_memory_by_itself(machine):
    check, share = traced_sweep(machine.ascend(), "1G")
    assert check["status"] == "pass"
    assert 0 < share < 0.02


@pytest.mark.parametrize(
    "settings",
    [
        {"compares_floats": 1},
        {"wrong": "aclnnBitwiseXorTensor"},
        {"on": {"aclnnNeTensorGetWorkspaceSize": "error 161002"}},
    ],
)
def test_operators_that_fail_their_proof_leave_the_sweep_to_the_host(machine, settings):
    machine.ascend(stuck=[CHUNKS_START + 0x123458, 0, 1], **settings)
    check, share = traced_sweep(machine, "8M")
    assert (check["cause"], check["data"]["offsets"]) == ("memory-fault", [0x123458])
    assert share >= 8


def test_operators_that_are_wrong_on_one_npu_alone_fail_it(machine):
    machine.ascend(2).set("ascend:1", wrong="aclnnBitwiseXorTensor")
    alone = only(machine, "memory-sweep", *SMALL, device="ascend:1")
    assert (alone.code, alone.warnings) == (0, {("ascend:1", "memory-sweep", "wrong-result")})
    assert only(machine, "memory-sweep", *SMALL).verdicts == {
        "ascend:0": "healthy",
        "ascend:1": "faulty",
    }


def test_an_npu_with_little_room_left_sweeps_in_smaller_batches(machine):
    check, share = traced_sweep(machine.ascend(allocatable=288 * MIB), "256M")
    assert (check["status"], check["data"]["bytes"]) == ("pass", 256 * MIB)
    assert share < 0.2


ANY_SWEEP = """
import itertools, random
import numpy as np
from preflight.backends.base import host_sweep, pattern
from preflight.backends.base.protocol import allocating, fetch
from preflight.backends.cuda import backend

cuda, pick = backend.create(), random.Random(1)
cuda.start()
device = cuda.device(0, cuda.identify(0))
device.open()
unusual = pattern.Pattern(5, 7, 3, 9, 1, 6)
plain = [pattern.OWN_ADDRESS, pattern.random(3), pattern.walking_bit(9), unusual]
patterns = plain + [each.inverse() for each in plain]
for old, new, descending in itertools.product(patterns, patterns, (False, True)):
    with allocating(device) as arena:
        chunk = arena.empty((2 * pick.randrange(1, 40_000),), np.uint64)
        device.sweep([chunk], None, old, not descending)
        word = chunk.part(index := pick.randrange(chunk.size), 1)
        bit = 1 << pick.randrange(64)
        device.upload(word, wrong := fetch(device, word) ^ np.uint64(bit))
        errors = device.sweep([chunk], old, new, descending)
        assert errors == (1, bit, ((index, int(wrong[0])),), 0)
        assert not host_sweep.verify(device, chunk, new)
print("done")
"""


def test_every_loop_of_the_gpus_sweep_finds_a_flip_and_writes_the_hosts_words(machine):
    run = machine.nvidia(sms=1).python(ANY_SWEEP)
    assert run.out == "done\n", run
