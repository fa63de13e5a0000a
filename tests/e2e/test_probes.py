"""For every probe, a planted fault that it catches."""

import pytest

from tests.support import ADD, ALLOCATE, BRIEF, CONTEXT, GELU, SYNC

pytestmark = pytest.mark.thorough


def test_init_catches_a_wrong_first_kernel(machine, vendor):
    run = machine.add(vendor, wrong=ADD[vendor]).run("-d", vendor)
    assert (run.code, run.failures) == (5, {(f"{vendor}:0", "init", "wrong-result")})


@pytest.mark.parametrize("value", [0, 1])
def test_malloc_catches_a_bit_stuck_either_way(machine, vendor, value):
    run = machine.add(vendor, stuck=[0x7BCDEF, 3, value]).run("-d", vendor, "--only", "malloc")
    assert (run.code, run.failures) == (5, {(f"{vendor}:0", "malloc", "memory-fault")})
    data = run.check("malloc", f"{vendor}:0")["data"]
    assert (data["offset"], data["bad_bytes"]) == (0x7BCDEF, 1)
    assert data["expected"] ^ data["observed"] == 8
    assert data["observed"] >> 3 & 1 == value


@pytest.mark.parametrize("way", ["upload", "download"])
def test_malloc_catches_a_copy_that_is_dropped(machine, vendor, way):
    run = machine.add(vendor, drops=way).run("-d", vendor, "--only", "malloc")
    assert (run.code, run.failures) == (5, {(f"{vendor}:0", "malloc", "memory-fault")})


@pytest.mark.parametrize("fault", ["constant", "wide", "narrow", "unwritten"])
def test_both_generators_catch_a_bad_stream(machine, vendor, fault):
    run = machine.add(vendor, rng=fault).run("-d", vendor, *BRIEF)
    assert run.code == 5
    names = ("rng-uniform", "rng-normal")
    assert run.failures == {(f"{vendor}:0", name, "wrong-result") for name in names}


def test_one_flipped_bit_in_curand_is_caught(machine):
    run = machine.nvidia(rng="flipped").run("-d", "cuda", "--only", "rng-uniform")
    assert run.code == 5
    assert "1 of 65536 values wrong, first at [32768]" in run.words


@pytest.mark.parametrize(
    ("vendor", "kernel", "scope"),
    [
        ("cuda", "pf_mul_add_sum", "Fused only"),
        ("cuda", "pf_multiply", "Unfused only"),
        ("ascend", "aclnnAddcmul", "Fused only"),
        ("ascend", GELU["ascend"], "Fused only"),
    ],
)
def test_fused_reduce_says_which_path_is_wrong(machine, vendor, kernel, scope):
    run = machine.add(vendor, wrong=kernel).run("-d", vendor, "--only", "fused-reduce")
    assert (run.code, run.failures) == (5, {(f"{vendor}:0", "fused-reduce", "wrong-result")})
    assert scope in run.words


@pytest.mark.parametrize(
    ("vendor", "call", "code", "exit_code", "cause"),
    [
        ("cuda", CONTEXT["cuda"], 46, 4, "init-failed"),
        ("cuda", CONTEXT["cuda"], 999, 4, "init-failed"),
        ("cuda", "cuModuleLoadData", 221, 4, "library-missing"),
        ("cuda", ALLOCATE["cuda"], 2, 3, "out-of-memory"),
        ("cuda", SYNC["cuda"], 214, 5, "memory-fault"),
        ("cuda", SYNC["cuda"], 719, 5, "kernel-fault"),
        ("cuda", SYNC["cuda"], 12345, 1, "driver-error"),
        ("ascend", CONTEXT["ascend"], 507033, 4, "init-failed"),
        ("ascend", "aclnnAddGetWorkspaceSize", 561103, 4, "library-missing"),
        ("ascend", SYNC["ascend"], 507010, 5, "device-lost"),
        ("ascend", SYNC["ascend"], 507046, 1, "timeout"),
    ],
)
def test_an_error_code_is_decoded_and_ends_the_probes(
    machine, vendor, call, code, exit_code, cause
):
    run = machine.add(vendor, on={call: f"error {code}"}).run("-d", vendor)
    assert (run.code, run.failures) == (exit_code, {(f"{vendor}:0", "init", cause)})
    assert f"{call} returned {code}" in run.words
    assert run.check("malloc", f"{vendor}:0")["summary"] == f"not run, since init found {cause}"


def test_a_code_in_the_message_sharpens_a_vague_one(machine):
    machine.ascend(on={"aclrtSetDevice": "error 507899"}, message="EL0007: No permission.")
    run = machine.run("-d", "ascend")
    assert run.failures == {("ascend:0", "init", "no-permission")}
    assert "rtGetDevMsg" not in run.out


def test_a_prohibited_gpu_is_not_called_broken(machine):
    run = machine.nvidia(compute_mode=2).run("-d", "cuda", "--skip", "modes")
    assert run.failures == {("cuda:0", "init", "no-permission")}
    assert "Prohibited" in run.words


@pytest.mark.parametrize("setup", [{"curand": False}, {"curand_version": 10400}])
def test_without_a_usable_curand_the_generators_warn(bare, setup):
    run = bare.nvidia(**setup).run("-d", "cuda", *BRIEF)
    assert run.code == 0
    assert run.warnings == {
        ("cuda:0", f"rng-{n}", "library-missing") for n in ("uniform", "normal")
    }
    assert "[cuda12] extra, or pip install nvidia-curand-cu12" in run.words
    assert bare.run("-d", "cuda", "--strict", *BRIEF).code == 4


@pytest.mark.parametrize(
    "selection", [("--only", "init,rng-normal"), ("--skip", "init,malloc,reduce")]
)
def test_a_check_that_has_to_run_fails_if_it_cannot(bare, selection):
    run = bare.nvidia(curand=False).run("-d", "cuda", *selection)
    assert run.code == 4
    assert ("cuda:0", "rng-normal", "library-missing") in run.failures


def test_an_inference_chip_may_lack_operators(machine):
    lacks = {f"aclnn{op}GetWorkspaceSize": "error 561103" for op in ("Addcmul", "InplaceNormal")}
    run = machine.ascend(name="Ascend310P3", ddr=1, on=lacks).run("-d", "ascend")
    assert run.code == 0, run
    assert "does not offer aclnnInplaceNormal" in run.check("rng-normal", "ascend:0")["summary"]
    assert "aclnnAddcmul" in run.check("fused-reduce", "ascend:0")["summary"]


def test_devices_that_all_fail_alike_are_not_blamed(machine, vendor):
    run = machine.add(vendor, 3, wrong=ADD[vendor]).run("-d", vendor)
    assert run.code == 1
    assert run.found("error") == {(f"{vendor}:{i}", "init", "wrong-result") for i in range(3)}
    assert "out of service" not in run.words


def test_two_that_fail_alike_beside_a_good_one_are_faulty(machine):
    machine.nvidia(3, wrong="pf_add").set("cuda:1", wrong="none")
    run = machine.run("-d", "cuda", "--only", "init")
    assert run.verdicts == {"cuda:0": "faulty", "cuda:1": "healthy", "cuda:2": "faulty"}


def test_a_seed_replays_a_run(machine):
    machine.nvidia(rng="flipped")
    first = machine.run("-d", "cuda", "--only", "rng-uniform")
    fresh = machine.run("-d", "cuda", "--only", "rng-uniform")
    again = machine.run("-d", "cuda", "--only", "rng-uniform", "--seed", first.report["seed"])
    summaries = [run.check("rng-uniform", "cuda:0")["summary"] for run in (first, fresh, again)]
    assert summaries[0] == summaries[2] != summaries[1]
    assert first.report["seed"] < 2**32


@pytest.mark.parametrize(
    ("vendor", "call", "most"), [("cuda", "cuCtxSynchronize", 120), ("ascend", "aclrtMalloc", 80)]
)
def test_a_quick_run_makes_few_of_the_calls_that_are_slow_on_real_devices(
    machine, vendor, call, most
):
    assert machine.add(vendor).run("-d", vendor).code == 0
    assert 0 < [each.name for each in machine.calls()].count(call) <= most


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        ({}, "pass", "8 of 8 SMs gave the right answers in fp16"),
        ({"bad_sm": 5, "bad_kernel": "pf_matmul_fp16"}, "fail", "SM 5, fp16"),
        ({"idle_kernel": "pf_matmul_fp16"}, "error", "not with NumPy"),
        ({"sms_reached": 2}, "pass", "only 2 of 8 SMs"),
        ({"chip": 61}, "skip", "no such unit"),
    ],
)
def test_the_default_level_tests_the_tensor_cores(machine, settings, status, words):
    run = machine.nvidia(sms=8, **settings).run("--skip", "fused-reduce", "--strict")
    check = run.check("tensor-cores", "cuda:0")
    assert (check["status"], run.code == 0) == (status, status in ("pass", "skip"))
    assert words in check["summary"]
    assert ("tensor-cores" in run.out) == (run.code != 0)
