"""Arithmetic and load: GEMM, how busy `deep` keeps a device, and two more memory tests."""

import re
import statistics
import subprocess
import sys
import time

import psutil

import preflight
from benchmarks import timing
from tests.fakes.machine import GIB
from tests.support import ALLOCATE, SYNC

BARE = """
import numpy as np, sys, timeit
size = int(sys.argv[1])
a, b, out = np.random.default_rng(1).integers(1, 9, (3, size, size)).astype(np.float32)
print(2 * size**3 / min(timeit.repeat(lambda: np.matmul(a, b, out=out), number=1, repeat=7)) / 1e9)
"""


def metrics(device, **options):
    report = preflight.check(device, **options)
    assert report.ok, str(report)
    return {check.name: check.metrics for check in report.devices[0].checks}


def show_rates(what, pairs, unit):
    ours, theirs = map(statistics.median, zip(*pairs))
    timing.show(what, f"{ours / theirs:.2f}x", f"{ours:.1f} {unit} against {theirs:.1f}")


def gemm():
    pairs = []
    for _ in range(7):
        ours = metrics("cpu", only="gemm")["gemm"]
        bare = subprocess.check_output([sys.executable, "-c", BARE, str(int(ours["size"]))])
        pairs.append((ours["fp32_gflop_per_s"], float(bare)))
    show_rates("gemm on the CPU, over a bare NumPy multiplication", pairs, "GFLOP/s")


def busy(seconds=90):
    """The share of the whole command's time in which no core was idle. Nothing else may run."""
    for device in ("cpu", "opencl"):
        idle, started = psutil.cpu_times().idle, time.perf_counter()
        metrics(device, level="deep", duration=seconds)
        wall = time.perf_counter() - started
        share = 1 - (psutil.cpu_times().idle - idle) / psutil.cpu_count() / wall
        timing.show(f"deep on {device}, share of time at work", f"{share:.1%}", f"of {wall:.0f} s")


def opencl_sweep():
    runs = [metrics("opencl", only="memory-sweep,bandwidth", memory=GIB) for _ in range(5)]
    pairs = [(run["memory-sweep"]["gb_per_s"], run["bandwidth"]["memory_gb_per_s"]) for run in runs]
    show_rates("the memory test on PoCL, over its own device copy", pairs, "GB/s")


def calls():
    for vendor, name in (("cuda", SYNC["cuda"]), ("ascend", ALLOCATE["ascend"])):
        with timing.pretend_machine() as machine:
            assert machine.add(vendor, l2=50 << 20).run("-d", vendor).code == 0
            count = sum(call.name == name for call in machine.calls())
        timing.show(f"calls of {name} at the quick level", count)


def peer_copy():
    with timing.pretend_machine() as machine:
        assert machine.nvidia(8).run("--only", "peer-copy", "--memory", "1M").code == 0
        names = [call.name for call in machine.calls()]
    timing.show("allocations of peer-copy on 8 GPUs", names.count(ALLOCATE["cuda"]))
    queued = [part.count("cuEventRecord") // 2 for part in " ".join(names).split(SYNC["cuda"])]
    timing.show("its paths that are timed together", max(queued))


def ascend_traffic():
    """The simulated device uses host memory, so 32 GiB is extrapolated from two sizes."""
    crossed = []
    for size in (GIB, 2 * GIB):
        with timing.pretend_machine() as machine:
            options = ("--only", "memory-sweep", "--memory", size, "--log-file", "trace")
            assert machine.ascend().run(*options).code == 0
            copies = re.findall(r"aclrtMemcpy\(<.*?>, (\d+),", (machine.cwd / "trace").read_text())
        crossed.append(sum(map(int, copies)))
        timing.show(
            f"share of an Ascend memory test of {size // GIB} GiB that crosses the link",
            f"{crossed[-1] / size:.2%}",
        )
    whole = crossed[0] + 31 * (crossed[1] - crossed[0])
    timing.show("the same for 32 GiB, on a line through those two", f"{whole / (32 * GIB):.2%}")


BENCHMARKS = {
    work.__name__: work for work in (gemm, busy, opencl_sweep, calls, peer_copy, ascend_traffic)
}
