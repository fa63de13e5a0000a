"""The probes on AMD GPUs, through the simulated HIP runtime."""

import json
from collections import Counter

import pytest

from tests.fakes import amdgpu
from tests.fakes.machine import GIB, MIB
from tests.support import BRIEF, CORE

STANDARD = ("--level", "standard", "--memory", "4M", *BRIEF)
DEPTH = ["memory-sweep", "compute-units", "matmul", "gemm", "bandwidth", "peer-copy"]
thorough = pytest.mark.thorough


@pytest.mark.parametrize(
    ("options", "further"),
    [
        (("--level", "passive"), None),
        ((), ["tensor-cores"]),
        pytest.param(("--level", "standard", "--memory", "4M"), DEPTH, marks=thorough),
        pytest.param(
            ("--level", "deep", "--memory", "4M", "--duration", "5s"), ["burn-in"], marks=thorough
        ),
    ],
)
def test_eight_healthy_gpus_pass_and_leave_nothing(machine, options, further):
    run = machine.amd(8, sms=2).run("--expect", 8, "--strict", *options)
    assert (run.code, run.verdicts) == (0, {f"amd:{i}": "healthy" for i in range(8)}), run
    names = [*CORE, *further] if further else ["free-memory", "health", "ecc", "links", "pcie"]
    assert {run.check(name, each)["status"] for name in names for each in run.verdicts} == {"pass"}
    assert ("hipSetDevice" in machine.called()) == bool(further)
    assert (machine.survivors(), machine.litter()) == ([], [])


def compilations(machine):
    return sum(call.name == "hiprtcCompileProgram" for call in machine.calls())


def test_each_model_is_compiled_for_once(machine):
    assert machine.amd(4).amd(2, "7900XTX").run(*BRIEF).code == 0
    assert compilations(machine) == 2


def test_the_passive_level_compiles_nothing(machine):
    assert (machine.amd().run("--level", "passive").code, compilations(machine)) == (0, 0)


def test_a_chip_that_hiprtc_does_not_know_is_the_environments_fault(machine):
    run = machine.amd(2, "MI355X").amd(1).run(*BRIEF)
    assert (run.code, run.failures) == (
        4,
        {(f"amd:{i}", "init", "arch-unsupported") for i in (0, 1)},
    )
    assert "while it compiled for gfx950" in run.words
    assert run.verdicts["amd:2"] == "healthy"
    assert run.check("ecc", "amd:0")["status"] == "pass"
    assert ("hipSetDevice" in machine.called("amd:0"), machine.litter()) == (False, [])


def test_a_compiler_that_hangs_blames_no_device_and_leaves_no_folder(machine):
    run = machine.amd(on={"hiprtcCompileProgram": "hang"}).run(*BRIEF, short_deadlines=True)
    assert (run.code, run.failures, machine.litter()) == (1, {("amd:0", "init", "timeout")}, [])


def test_the_occupied_card(machine, holder):
    amdgpu.process(machine.amd(4), 3, holder, 190 * GIB)
    run = machine.run(*BRIEF)
    assert (run.code, run.failures) == (3, {("amd:3", "free-memory", "device-occupied")})
    assert "1.7 of 192 GiB free; 50% is needed" in run.words
    assert f"Stop pid {holder}" in run.words
    assert "hipSetDevice" not in machine.called("amd:3")


def test_memory_with_no_owner(machine):
    amdgpu.use_memory(machine.amd(), 0, 150 * GIB)
    run = machine.run()
    assert (run.code, run.failures) == (3, {("amd:0", "free-memory", "device-occupied")})
    assert "the amdgpu driver lists no process that holds the rest" in run.words


@pytest.mark.parametrize("has_queue", [False, True])
def test_a_process_uses_only_the_gpus_on_which_it_has_a_queue(machine, holder, has_queue):
    amdgpu.process(machine.amd(), 0, holder, 2 * MIB, has_queue)
    assert bool(machine.run("--level", "passive").warnings) == has_queue


def test_in_a_container_our_own_workers_are_no_other_job(machine):
    assert machine.amd(4).in_container().run("--strict", *BRIEF).code == 0


def test_the_wrong_reduction(machine):
    machine.amd(2).set("amd:1", wrong="pf_gelu_sum", wrong_size=47, wrong_from=8, wrong_every=2)
    run = machine.run()
    assert (run.code, run.failures) == (5, {("amd:1", "fused-reduce", "wrong-result")})
    assert "(44,1,47,1) in float32: 39 of 47 values wrong" in run.words
    assert "Fused only" in run.words


@pytest.mark.parametrize(
    ("model", "check", "kernel", "words"),
    [
        (
            "MI300X",
            "tensor-cores",
            "pf_matmul_fp16",
            "1 of 12 CUs gave wrong answers: CU 11001, fp16",
        ),
        ("MI210", "matmul", "pf_matmul_int8", "CU 1003, int8"),
        ("7900XTX", "compute-units", "pf_chain_fp64", "WGP 1101, fp64"),
    ],
)
def test_a_bad_compute_unit_is_named(machine, model, check, kernel, words):
    run = machine.amd(1, model, sms=12, bad_sm=11, bad_kernel=kernel).run("--only", check)
    assert (run.code, run.failures) == (5, {("amd:0", check, "wrong-result")})
    assert words in run.words


@thorough
@pytest.mark.parametrize(
    ("settings", "check", "cause"),
    [
        ({"stuck": [0x2BCDEF, 3, 1]}, "malloc", "memory-fault"),
        ({"wrong": "pf_normal"}, "rng-normal", "wrong-result"),
        ({"bad_tile": [32, 48]}, "gemm", "wrong-result"),
        ({"drops": "upload"}, "malloc", "memory-fault"),
        ({"bad_link": [0, 2]}, "peer-copy", "link-fault"),
        ({"on": {"hipDeviceSynchronize": "error 214"}}, "init", "memory-fault"),
        ({"on": {"hipDeviceSynchronize": "hang"}}, "init", "hang"),
    ],
)
def test_only_the_faulty_gpu_is_blamed(machine, settings, check, cause):
    machine.amd(3, sms=2).set("amd:1", **settings)
    run = machine.run(*STANDARD, short_deadlines=cause == "hang")
    assert run.verdicts == {"amd:0": "healthy", "amd:1": "faulty", "amd:2": "healthy"}, run
    assert ("amd:1", check, cause) in run.failures


@thorough
def test_a_stall_next_to_another_job_is_no_hang(machine, holder):
    amdgpu.process(machine.amd(on={"hipDeviceSynchronize": "hang"}), 0, holder, 2 * MIB)
    assert machine.run(short_deadlines=True).failures == {("amd:0", "init", "timeout")}


@pytest.mark.parametrize(
    ("model", "formats"),
    [("MI300X", {"fp32", "bf16", "fp16"}), ("7900XTX", {"fp32"})],  # RDNA's fp16 is inexact
)
def test_gemm_uses_rocblas(machine, model, formats):
    run = machine.amd(1, model).run("--only", "gemm", "--memory", "1M", "--strict")
    gemm = run.check("gemm", "amd:0")
    assert (run.code, gemm["data"]["library"]) == (0, "rocBLAS"), run
    assert {name.partition("_")[0] for name in gemm["metrics"] if "gflop" in name} == formats


def test_a_rocblas_without_kernels_for_the_chip_is_not_called(machine):
    env = {"ROCBLAS_TENSILE_LIBPATH": str(machine.cwd)}
    run = machine.amd(no_tensile_files=1).run("--only", "gemm", "--memory", "1M", env=env)
    assert (run.code, run.warnings) == (0, set()), run
    assert "because there is no usable rocBLAS" in run.check("gemm", "amd:0")["data"]["library"]


@thorough
@pytest.mark.parametrize("model", ["MI210", "MI300A", "7900XTX"])
def test_other_models_pass_the_standard_level(machine, model):
    run = machine.amd(2, model, sms=2).run(*STANDARD, "--strict")
    assert run.verdicts == {"amd:0": "healthy", "amd:1": "healthy"}, run
    assert run.check("matmul", "amd:0")["status"] == ("skip" if model == "7900XTX" else "pass")


@thorough
def test_selftest_catches_every_injected_fault(machine):
    run = machine.amd().command("selftest", "--format", "json")
    results = Counter(trial["result"] for trial in json.loads(run.out)["faults"])
    assert (run.code, results) == (0, {"caught": 11}), run


def test_the_malloc_check_goes_past_the_last_cache(machine):
    machine.amd().file(f"{amdgpu.NODES}/1/caches/45/properties", "level 3\nsize 4096\n")
    with (machine.folder / f"root{amdgpu.NODES}/1/properties").open("a") as properties:
        properties.write("caches_count 46\n")
    assert machine.run("--only", "malloc").check("malloc", "amd:0")["data"]["bytes"] == 16 * MIB
