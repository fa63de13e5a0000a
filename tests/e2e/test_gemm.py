"""The large product: its answers, its speed, and the library that computes it."""

import json

import pytest

from tests.fakes import build, clock
from tests.fakes.machine import GIB
from tests.support import need

pytestmark = pytest.mark.thorough

FORMATS = ["fp32", "tf32", "bf16", "fp16"]


def gemm(machine, *more, only="gemm", device="all"):
    """With so little memory, the product has 256 rows."""
    return machine.run("-d", device, "--only", only, "--memory", "1M", *more)


def formats_in(check):
    return [name.split("_")[0] for name in check["metrics"] if name.endswith("_gflop_per_s")]


@pytest.mark.parametrize(
    ("vendor", "settings", "library", "formats"),
    [
        ("cuda", {}, "cuBLAS", FORMATS),
        ("cuda", {"chip": 75}, "cuBLAS", ["fp32", "fp16"]),
        ("cuda", {"chip": 61}, "cuBLAS", ["fp32"]),
        ("cuda", {"cublas": False}, "preflight's own", FORMATS),
        ("cuda", {"on": {"cublasCreate_v2": "error 1"}}, "preflight's own", FORMATS),
        ("cuda", {"chip": 100, "cublas_minor": 4}, "preflight's own", FORMATS),
        ("cuda", {"version": 11040, "chip": 70}, "preflight's own", ["fp32", "fp16"]),
        ("ascend", {}, "aclnnMatmul", FORMATS),
        ("ascend", {"first_generation": 1}, "aclnnMatmul", ["fp16"]),
    ],
)
def test_each_format_gets_a_rate(machine, vendor, settings, library, formats):
    run = gemm(machine.add(vendor, sms=4, **settings), "--strict")
    check = run.check("gemm", f"{vendor}:0")
    assert (run.code, formats_in(check)) == (0, formats), run
    assert check["data"]["library"].startswith(library)
    assert "leak" not in machine.called()


def test_the_rate_is_the_work_over_the_devices_own_time(machine):
    """The host takes far longer than the card's clock says, as a loaded host would."""
    machine.nvidia(2, sms=4, speed=50).set("cuda:1", on={"cublasGemmEx": "sleep 20"})
    run = gemm(machine)
    assert run.warnings == set()
    metrics = run.check("gemm", "cuda:1")["metrics"]
    assert metrics["fp16_gflop_per_s"] == pytest.approx(350000, rel=1e-3)
    assert metrics["mhz"] == 1980


def test_the_real_cublas_is_found_in_its_wheel_and_answers(machine):
    need(build.REAL_CUBLAS)
    site = machine.folder / "site/nvidia"
    site.mkdir(parents=True)
    (site / "cublas").symlink_to(build.REAL_CUBLAS.parents[1])
    script = "from preflight.backends.cuda import gemm; print(gemm.find_cublas(12080, 100).path)"
    run = machine.python(script, PYTHONPATH=str(site.parent))
    assert run.out.strip() == str(site / "cublas/lib/libcublas.so.12"), run


@pytest.mark.parametrize(
    ("vendor", "settings"), [("cuda", {}), ("cuda", {"cublas": False}), ("ascend", {})]
)
def test_a_wrong_tile_is_placed(machine, vendor, settings):
    run = gemm(machine.add(vendor, sms=4, bad_tile=[96, 208], **settings))
    assert (run.code, run.failures) == (5, {(f"{vendor}:0", "gemm", "wrong-result")})
    assert "16 rows from 96 to 111, 16 columns from 208 to 223: expected" in run.words


def test_a_library_that_is_wrong_all_over_blames_a_gpu_only_beside_a_twin(machine):
    machine.nvidia(2, sms=4).set("cuda:0", cublas_bits=2)
    assert gemm(machine, device="cuda:0").verdicts == {"cuda:0": "error"}
    assert gemm(machine).verdicts == {"cuda:0": "faulty", "cuda:1": "healthy"}


@pytest.mark.parametrize("form", FORMATS)
def test_a_kernel_of_ours_that_does_nothing_never_passes(machine, form):
    run = gemm(machine.nvidia(sms=4, cublas=False, idle_kernel=f"pf_product_{form}"))
    assert (run.code, run.check("gemm", "cuda:0")["data"]["format"]) == (1, form)


@pytest.mark.parametrize(("speed", "warns"), [(50, True), (78, True), (82, False)])
def test_a_device_under_four_fifths_of_its_peers_warns(machine, vendor, speed, warns):
    run = gemm(machine.add(vendor, 3, sms=4).set(f"{vendor}:1", speed=speed))
    assert (run.code, run.warnings) == (
        0,
        {(f"{vendor}:1", "gemm", "degraded")} if warns else set(),
    )


def test_a_device_is_compared_even_if_it_is_too_slow_for_the_full_size(machine):
    machine.nvidia(2, sms=4, chip=61).set("cuda:1", speed=1)
    slow_host = clock.simulated(slow_pci=machine.get("cuda:1", "pci"))
    run = machine.run("--only", "gemm", "--memory", "4M", through=slow_host)
    assert run.check("gemm", "cuda:1")["metrics"]["size"] == 256
    assert run.warnings == set()  # by its own clock it was quick, so the host held it back
    machine.set("cuda:1", speed=0.001)
    run = machine.run("--only", "gemm", "--memory", "4M", through=slow_host)
    assert ("cuda:1", "gemm", "degraded") in run.warnings


@pytest.mark.parametrize("only", ["gemm", "gemm,free-memory"])
def test_a_device_that_another_process_slows_down_does_not_warn(machine, holder, only):
    run = gemm(machine.nvidia(2, sms=4).set("cuda:1", speed=50, holders=[holder, GIB]), only=only)
    assert {run.check("gemm", device)["status"] for device in run.verdicts} == {"pass"}


def test_a_slow_device_is_found_in_a_fleet_of_hosts_with_one_each(machine):
    machine.nvidia(sms=4)
    for host, speed in (("a", 100), ("b", 75), ("c", 99)):
        report = {**gemm(machine.set("cuda", speed=speed)).report, "host": host}
        (machine.cwd / f"{host}.json").write_text(json.dumps(report))
    run = machine.command("fleet", ".")
    assert "gemm fp32: 37,500 GFLOP/s, while the median of 3" in run.words
    assert "49,500 GFLOP/s" not in run.words


def test_a_slow_sm_warns(machine):
    run = gemm(machine.nvidia(sms=8, slow_sm=5))
    assert (run.code, run.warnings) == (0, {("cuda:0", "gemm", "degraded")})
    assert "slower than the other SMs: SM 5 at 80%" in run.words


@pytest.mark.parametrize(("status", "code"), [(1, 4), (3, 3), (13, 1)])
def test_a_later_error_of_cublas_is_decoded_and_blames_no_gpu(machine, status, code):
    run = gemm(machine.nvidia(sms=4, on={"cublasGemmEx": f"error {status} after 1"}))
    assert run.code == code
    assert "CUBLAS_STATUS_" in run.words


@pytest.mark.parametrize(
    ("call", "status", "expected"),
    [("cublasCreate_v2", 3, "warn"), ("cublasGemmEx", 13, "warn"), ("cublasGemmEx", 8, "pass")],
)
def test_our_kernels_replace_a_cublas_that_cannot_start(machine, call, status, expected):
    run = gemm(machine.nvidia(sms=4, chip=61, on={call: f"error {status}"}))
    check = run.check("gemm", "cuda:0")
    assert (run.code, check["status"], check["metrics"]["tuned"]) == (0, expected, 0), run
    for words in ("preflight's own kernel", f"{call} returned {status}", "libcublas.so.12"):
        assert words in check["summary"]
        assert words in check["data"]["library"]
    assert "leak" not in machine.called()


@pytest.mark.parametrize(
    ("call", "fault", "cause"),
    [
        ("cublasCreate_v2", {"cublas_fault": 214}, "memory-fault"),
        ("cublasGemmEx", {"cublas_fault": 719}, "kernel-fault"),
        ("cublasGemmEx", {"bad_tile": [96, 208]}, "wrong-result"),
    ],
)
def test_the_fallback_hides_no_fault_of_the_gpu(machine, call, fault, cause):
    run = gemm(machine.nvidia(sms=4, on={call: "error 13"}, **fault))
    assert (run.code, run.failures) == (5, {("cuda:0", "gemm", cause)}), run


def test_an_error_of_the_context_is_no_reason_to_fall_back(machine):
    errors = {"cublasGemmEx": "error 13", "cuCtxSynchronize": "error 999 times 1"}
    run = gemm(machine.nvidia(sms=4, chip=61, on=errors))
    assert (run.code, run.failures) == (1, {("cuda:0", "gemm", "driver-error")}), run
    assert "cuCtxSynchronize returned 999" in run.words


def test_a_gpu_that_alone_lacks_cublas_is_named_but_not_called_slow(machine):
    machine.nvidia(2, sms=4, chip=61).set("cuda:1", on={"cublasCreate_v2": "error 1"})
    run = gemm(machine)
    assert (run.code, run.warnings) == (0, {("cuda:1", "gemm", "driver-error")}), run
    assert "cublasCreate_v2 returned 1" in run.words


def test_a_peer_that_used_our_kernels_does_not_show_that_cublas_is_right(machine):
    machine.nvidia(2, sms=4, chip=61, cublas_bits=2)
    run = gemm(machine.set("cuda:1", on={"cublasCreate_v2": "error 1"}))
    assert run.verdicts == {"cuda:0": "error", "cuda:1": "healthy"}


def test_the_fallback_keeps_the_cause_and_the_fix_of_another_warning(machine):
    run = gemm(machine.nvidia(sms=8, slow_sm=2, on={"cublasGemmEx": "error 13"}))
    assert run.warnings == {("cuda:0", "gemm", "degraded")}, run
    assert "cublasGemmEx returned 13" in run.words
    assert "cooling" in run.check("gemm", "cuda:0")["fix"]
