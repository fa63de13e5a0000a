"""On a real NVIDIA GPU. Without one these say so, and measure nothing."""

import importlib.util
import subprocess
import sys

import preflight
from benchmarks import timing
from tests.fakes.machine import COMMAND
from tests.support import has_nvidia_gpu

BARE = """
import ctypes
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
"""
TORCH = "import torch; assert torch.rand(1000, device='cuda').sum().item() > 0"
TORCH_PRODUCT = """
import sys, time, torch
size = int(sys.argv[1])
a, b = torch.randint(1, 45, (2, size, size), device="cuda").half()
def seconds():
    torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(100):
        a @ b.T
    torch.cuda.synchronize()
    return (time.perf_counter() - started) / 100
print(2 * size**3 / min(seconds() for _ in range(6)) / 1e9)
"""


def _product(gemm):
    if importlib.util.find_spec("torch") and "fp16_gflop_per_s" in gemm:
        command = [sys.executable, "-c", TORCH_PRODUCT, str(int(gemm["size"]))]
        ours, torch = gemm["fp16_gflop_per_s"], float(subprocess.check_output(command))
        rates = f"{ours:.0f} GFLOP/s by {gemm['library']}, against {torch:.0f}"
        timing.show("gemm in fp16, over PyTorch's product", f"{ours / torch:.2f}x", rates)


def _power():
    report = preflight.check("cuda:0", only="burn-in", duration="30s")
    assert report.ok, str(report)
    soak = next(check for check in report.devices[0].checks if check.name == "soak")
    share = soak.metrics.get("peak_power_percent", "unknown")
    timing.show("deep's peak power, in percent of the limit", share, soak.summary)


def gpu():
    if not has_nvidia_gpu():
        timing.show("no NVIDIA GPU here", "not measured")
        return
    devices = preflight.check("cuda:0", level="passive").devices
    quick = timing.command(COMMAND, "--device", "cuda:0")
    ours, bare = timing.medians(quick, timing.command(sys.executable, "-c", BARE), rounds=7)
    timing.show(f"quick, beyond cuInit and a context, on {devices[0].name}", f"{ours - bare:.2f} s")
    if importlib.util.find_spec("torch"):
        torch, ours = timing.medians(timing.command(sys.executable, "-c", TORCH), quick, rounds=5)
        timing.show_ratio("a PyTorch smoke test, over quick", torch, ours)
    report = preflight.check("cuda:0", level="standard")
    data = {check.name: check.data for check in report.devices[0].checks}
    assert report.ok, str(report)
    sweep, copy = data["memory-sweep"]["gb_per_s"], data["bandwidth"]["memory_gb_per_s"]
    rates = f"{sweep:.0f} GB/s against {copy:.0f}"
    timing.show("the memory test, over a device-to-device copy", f"{sweep / copy:.2f}x", rates)
    covered = f"{data['memory-sweep']['bytes'] / 2**30:.0f} GiB tested"
    timing.show("the standard level", f"{report.seconds:.1f} s", covered)
    _product(data["gemm"])
    _power()


BENCHMARKS = {"gpu": gpu}
