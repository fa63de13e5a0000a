"""The standard level on the CPU: the memory test against a copy and its peers, and its scaling."""

import ctypes
import re
import shutil
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import preflight
from benchmarks import gate, timing
from preflight.host import cgroup
from tests.fakes.machine import GIB, MIB

THREADS = cgroup.cores()
SHARE_MIB = GIB // MIB // THREADS


def swept(device, memory):
    report = preflight.check(device, only="memory-sweep", memory=memory)
    assert report.ok, str(report)
    return next(check for check in report.devices[0].checks if check.name == "memory-sweep")


def copy_rate():
    """libc's memmove on warm pages, one part a thread."""
    source, to = np.ones(GIB, np.uint8), np.ones(GIB, np.uint8)
    part = GIB // THREADS

    def copy(index):
        ctypes.memmove(to.ctypes.data + index * part, source.ctypes.data + index * part, part)

    with ThreadPoolExecutor(THREADS) as pool:
        (seconds,) = timing.medians(lambda: list(pool.map(copy, range(THREADS))), rounds=5)
    return 2 * GIB / seconds / 1e9


def output(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return done.stdout + done.stderr


def stressapptest():
    """Its own figure, which counts reads and writes."""
    said = output("stressapptest", "-M", GIB // MIB, "-s", 3, "-m", THREADS)
    return float(re.search(r"Memory Copy: .* at ([\d.]+)MB/s", said)[1]) * MIB / 1e9


def stress_ng():
    """One of its operations writes 32 KiB and reads it back."""
    options = ("--vm-keep", "--vm-method", "zero-one", "--verify", "--metrics-brief", "-t", 4)
    said = output("stress-ng", "--vm", THREADS, "--vm-bytes", GIB, *options)
    operations, seconds = re.search(r" vm +(\d+) +([\d.]+)", said).groups()
    return int(operations) * 2 * 32768 / float(seconds) / 1e9


def memtester():
    """One process a thread. A loop writes and reads 17 times; the first also locks the pages."""

    def loops(count):
        line = ("env", "MEMTESTER_TEST_MASK=0x1", "memtester", f"{SHARE_MIB}M", count)
        with ThreadPoolExecutor(THREADS) as pool:
            return timing.seconds(lambda: list(pool.map(lambda _: output(*line), range(THREADS))))

    return 17 * 2 * GIB / (loops(2) - loops(1)) / 1e9


def sweep():
    pairs = [(swept("cpu", GIB).data, copy_rate()) for _ in range(5)]
    ours = statistics.median(data["gb_per_s"] for data, _ in pairs)
    rates = {"a threaded copy": statistics.median(rate for _, rate in pairs)}
    for peer in (stressapptest, stress_ng, memtester):
        name = peer.__name__.replace("_", "-")
        rates[name] = peer() if shutil.which(name) else None
    for name, rate in rates.items():
        figures = (f"{ours / rate:.2f}x", f"{ours:.1f} GB/s against {rate:.1f}") if rate else ()
        timing.show(f"the memory test of 1 GiB, over {name}", *figures or ["not installed"])
    touch = statistics.median(data["first_touch_seconds"] for data, _ in pairs)
    timing.show("its first touch, which the rate leaves out", f"{touch:.2f} s")


def scaling():
    sizes = (400 * MIB, 4000 * MIB)
    small, large = (statistics.median(swept("cpu", n).seconds for _ in range(5)) for n in sizes)
    timing.show_ratio("a memory test of 4000 MiB, over one of 400", large, small)
    for vendor in gate.VENDORS:
        with timing.pretend_machine() as machine:
            machine.add(vendor)
            beyond = [
                gate.worker_peak_mib(machine, "--only", "memory-sweep", "--memory", size * MIB)
                - size
                for size in (100, 1000)
            ]
        figures = " and ".join(f"{mib:.0f}" for mib in beyond)
        timing.show(f"host memory for 100 and 1000 MiB of {vendor}'s", f"{figures} MiB")


BENCHMARKS = {work.__name__: work for work in (sweep, scaling)}
