"""On a real, idle NVIDIA GPU: `pytest -m hardware`. It needs no network, compiler or header."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import preflight
from tests.fakes.build import ROOT
from tests.support import CORE, has_nvidia_gpu

pytestmark = pytest.mark.hardware

HOLD = """
import ctypes, sys
cuda, context, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_ulonglong()
free, total = ctypes.c_size_t(), ctypes.c_size_t()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
print(cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(free.value * 3 // 4)), flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module", autouse=True)
def gpu():
    if not has_nvidia_gpu():
        pytest.skip("needs an NVIDIA GPU")


def statuses(report):
    return {check.name: check.status for check in report.devices[0].checks}


@pytest.mark.parametrize("seed", [0, 1234, 2**63 - 1])
def test_every_core_check_passes(seed):
    report = preflight.check("cuda:0", seed=seed)
    assert [statuses(report)[name] for name in CORE] == ["pass"] * len(CORE), str(report)
    assert report.ok, str(report)


def test_an_idle_gpu_gives_no_warning():
    report = preflight.check("all", strict=True)
    assert report.ok, str(report)
    assert report.devices[0].driver
    assert report.devices[0].smi_id


def test_a_real_holder_makes_the_gpu_busy():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD], **pipes) as holder:
        assert holder.stdout.readline() == b"0\n"
        busy, skipped = preflight.check("cuda:0"), preflight.check("cuda:0", on_busy="skip")
    assert busy.verdict == "busy", str(busy)
    assert skipped.ok
    assert not (skipped.devices[0].probed)
    assert preflight.check("cuda:0", wait=20).ok


@pytest.mark.parametrize("value", ["", "-1", "99", "0,0"])
def test_a_bad_visibility_variable_finds_no_device(monkeypatch, value):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    report = preflight.check("cuda")
    assert "no-device" in {check.cause for check in report.checks}, str(report)


def test_the_survey_settles_what_the_probes_assume(tmp_path):
    record = os.path.join(os.environ.get("SURVEY_FOLDER", tmp_path), "survey.json")
    if not os.path.exists(record):
        subprocess.run([sys.executable, ROOT / "scripts/hardware_survey.py", record], check=True)
    with open(record) as file:
        answers = json.load(file)
    assert answers["curand_streams"]["uniform_differing"] == 0
    assert answers["curand_streams"]["normal_largest_error"] < 1e-4
    reach = answers["blocks_to_reach_every_sm"]
    assert reach["reached by 32 blocks an SM"] == reach["sms"]


def test_the_standard_level_passes_on_every_sm():
    report = preflight.check("cuda", level="standard")
    checks = {check.name: check for check in report.devices[0].checks}
    assert report.ok, str(report)
    for name in ("compute-units", "matmul"):
        assert checks[name].status == "pass", checks[name]
        assert checks[name].data["reached"] == checks[name].data["units"]
    assert checks["memory-sweep"].data["bytes"] > 0.85 * checks["memory-sweep"].data["free_bytes"]


def test_the_large_product_is_exact_and_no_sm_is_slow():
    report = preflight.check("cuda", only="gemm")
    gemm = next(check for check in report.devices[0].checks if check.name == "gemm")
    assert report.ok, str(report)
    assert (gemm.metrics["size"], gemm.data["slow_units"]) == (4096, [])
    assert 100 < gemm.metrics["mhz"] < 4000


def test_a_healthy_gpu_reaches_its_expected_rates():
    report = preflight.check("cuda", only="gemm,bandwidth,pcie,links", strict=True)
    assert report.ok, str(report)
    shares = [r.share for check in report.devices[0].checks for r in check.ratings.values()]
    assert shares
    assert max(shares) < 1.05


def test_repeats_and_twins_give_the_same_bits_under_load():
    report = preflight.check("cuda", only="burn-in", duration="12s")
    assert statuses(report)["burn-in"] == "pass", str(report)
    assert report.ok, str(report)


def test_nccl_sums_exactly_where_there_is_a_torch():
    python = shutil.which("python3") or sys.executable
    if subprocess.run([python, "-c", "import torch; assert torch.version.cuda"]).returncode:
        pytest.skip("needs a python3 on the path that has torch for CUDA")
    report = preflight.check("cuda", framework="torch", python=python, only="all-reduce")
    assert statuses(report)["all-reduce"] == "pass", str(report)


def test_the_selftest_passes():
    subprocess.run([sys.executable, "-m", "preflight", "selftest", "-d", "cuda:0"], check=True)
