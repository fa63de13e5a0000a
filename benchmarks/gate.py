"""The quick level: start-up, parallelism, memory, and how soon a hang is reported."""

import json
import statistics
import subprocess
import sys

from benchmarks import timing
from preflight.host import procfs
from tests.fakes.build import REAL_ROCM
from tests.fakes.machine import COMMAND
from tests.support import BRIEF, CONTEXT, SYNC

VENDORS = ("cuda", "ascend")

# The floor for any typer program that uses NumPy. It has an option with a value, as the gate has.
EMPTY_COMMAND = """
import numpy, typer
def main(device: str = "all"): pass
typer.run(main)
"""


def startup():
    ours, numpy, floor = timing.medians(
        timing.command(COMMAND, "--device", "cpu"),
        timing.command(sys.executable, "-c", "import numpy"),
        timing.command(sys.executable, "-c", EMPTY_COMMAND, "--device", "cpu"),
        rounds=61,
    )
    timing.show_ratio("preflight --device cpu, over `import numpy`", ours, numpy)
    timing.show_ratio("the same, over an empty typer command that imports NumPy", ours, floor)


def parallel():
    """Without fused-reduce, which is nearly all of a simulated driver's own arithmetic."""
    for vendor, start in zip(VENDORS, ("cuInit", "aclInit")):
        for call in (CONTEXT[vendor], start):
            with timing.pretend_machine() as machine:
                machine.add(vendor, 8, on={call: "sleep 400"})
                works = [
                    timing.expecting(0, machine, "-d", d, *BRIEF) for d in (vendor, f"{vendor}:0")
                ]
                timing.show_ratio(
                    f"8 devices over 1, 0.4 s in {call}", *timing.medians(*works, rounds=5)
                )


def worker_peak_mib(machine, *arguments):
    peak = 0
    with machine.start(*arguments) as process:
        while process.poll() is None:
            for pid in machine.survivors():
                status = procfs.fields(f"/proc/{pid}/status")
                if status.get("Name") == "preflight-probe":
                    peak = max(peak, int(status.get("VmHWM", "0").split()[0]))
    assert process.returncode == 0
    return peak / 1024


def memory():
    with timing.pretend_machine() as machine:
        machine.nvidia().ascend()
        for device in ("cpu", *VENDORS):
            peak = worker_peak_mib(machine, "-d", device)
            timing.show(f"peak of a {device} worker, its test buffers included", f"{peak:.0f} MiB")


def hang():
    """The first wait hangs. On an NPU it loads an operator, so it has the longer deadline."""
    for vendor in VENDORS:
        with timing.pretend_machine() as machine:
            machine.add(vendor, 8).set(f"{vendor}:3", on={SYNC[vendor]: "hang"})
            run = machine.execute(COMMAND, "-d", vendor, "--format", "json", seconds=300)
            run.report = json.loads(run.out)
            assert run.failures == {(f"{vendor}:3", "init", "hang")}, run
            timing.show(
                f"a hang on 1 of 8 {vendor} devices is reported in",
                f"{run.report['seconds']:.1f} s",
            )


COMPILE = """
import os, sys, tempfile
from preflight.backends.amd import backend
with tempfile.TemporaryDirectory() as folder:
    backend.create().compile(sys.argv[1], sys.argv[2] == "standard", folder)
print(sum(os.times()[2:4]))
"""


def hiprtc():
    """The CPU time of the real compiler, which a run spends once for each model of AMD GPU."""
    env = {**timing.ENVIRONMENT, "LD_LIBRARY_PATH": str(REAL_ROCM / "lib")}
    for chip in ("gfx90a", "gfx942", "gfx1100", "gfx1201"):
        for level in ("quick", "standard"):
            line = [sys.executable, "-c", COMPILE, chip, level]
            seconds = [float(subprocess.check_output(line, env=env)) for _ in range(5)]
            timing.show(f"compiling for {chip} at {level}", f"{statistics.median(seconds):.2f} s")


BENCHMARKS = {work.__name__: work for work in (startup, parallel, memory, hang, hiprtc)}
