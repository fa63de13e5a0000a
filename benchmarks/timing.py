"""Times commands side by side, so that a noisy machine slows them alike."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time

from tests.fakes import build
from tests.fakes.machine import Machine

# An installed program has its bytecode cached.
ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
_MEASURE = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(code, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def command(*line):
    return lambda: subprocess.run(line, check=True, capture_output=True, env=ENVIRONMENT)


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def cost(*line, code=0):
    """(seconds, peak MiB), through a small parent, since a child inherits its parent's peak."""
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", _MEASURE, *line], capture_output=True, env=ENVIRONMENT
    )
    seen, peak_kib = map(int, done.stdout.split())
    assert seen == code, done
    return time.perf_counter() - started, peak_kib / 1024


def medians(*works, rounds=15):
    """Interleaved, after one round to warm the caches."""
    table = [[seconds(work) for work in works] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*table[1:])]


def show(what, figure, detail=""):
    print(f"  {what:<58}{figure:>12}  {detail}".rstrip(), flush=True)


def show_ratio(what, ours, theirs):
    show(what, f"{ours / theirs:.2f}x", f"{ours:.3f} s against {theirs:.3f} s")


@contextlib.contextmanager
def pretend_machine():
    with tempfile.TemporaryDirectory() as folder:
        yield Machine(folder, build.libraries())


def expecting(code, machine, *arguments):
    def work():
        run = machine.command(*arguments)
        assert run.code == code, run

    return work
