"""Healthy devices, fresh seeds: alone, with every core loaded, and eight runs at once."""

import contextlib
import os
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.timing import pretend_machine
from preflight.core.vendors import ACCELERATORS

SHARES = dict.fromkeys(("cpu", "opencl", "cuda", "ascend", "amd"), 0.2)
CONDITIONS = {"alone": 0.6, "loaded": 0.1, "eight at once": 0.3}
STANDARD = ("--level", "standard", "--memory", "8M")


@contextlib.contextmanager
def loaded(is_wanted):
    cores = len(os.sched_getaffinity(0)) if is_wanted else 0
    spinners = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(cores)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def false_alarms(runs=3000, conditions=CONDITIONS):
    """One run in ten is at the standard level. Runs at once share their device."""
    tally, wrong = Counter(), []
    with pretend_machine() as machine:
        machine.nvidia(sms=8).ascend().amd().opencl()
        for device, share in SHARES.items():
            for condition, part in conditions.items():
                count = round(runs * share * part)
                lines = [("-d", device, *STANDARD * (index % 10 == 9)) for index in range(count)]
                width = 8 if condition == "eight at once" else 1
                with loaded(condition == "loaded"), ThreadPoolExecutor(width) as pool:
                    for run in pool.map(lambda line: machine.run(*line), lines):
                        tally.update([f"runs on {device}", f"runs {condition}"])
                        is_alarm = run.code != 0 or bool(run.warnings)
                        wrong += [f"{device}, {condition}: {run}"] * is_alarm
    return tally, wrong


def under_load(runs=60):
    """Every core is loaded, and each run compares the speed and the bits of three peers."""
    tally, wrong = Counter(), []
    with pretend_machine() as machine, loaded(True):
        machine.nvidia(3, sms=2).ascend(3).amd(3, sms=2).opencl()
        for index in range(runs):
            device = list(SHARES)[index % len(SHARES)]
            checks = "free-memory,memory-sweep,gemm,burn-in" + ",peer-copy" * (
                device in ACCELERATORS
            )
            run = machine.run("-d", device, "--only", checks, "--memory", "2M", "--duration", "1s")
            tally[f"runs on {device}"] += 1
            wrong += [f"{device}: {run}"] * (run.code != 0 or bool(run.warnings))
    return tally, wrong
