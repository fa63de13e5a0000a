"""Healthy devices, fresh seeds: alone, with every core loaded, and eight runs at once."""

import contextlib
import os
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.timing import pretend_machine

SHARES = {"cpu": 0.4, "opencl": 0.2, "cuda": 0.2, "ascend": 0.2}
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


def false_alarms(runs=3000):
    """One run in ten is at the standard level. Runs at once share their device."""
    tally, wrong = Counter(), []
    with pretend_machine() as machine:
        machine.nvidia(sms=8).ascend().opencl()
        for device, share in SHARES.items():
            for condition, part in CONDITIONS.items():
                count = round(runs * share * part)
                lines = [("-d", device, *STANDARD * (index % 10 == 9)) for index in range(count)]
                width = 8 if condition == "eight at once" else 1
                with loaded(condition == "loaded"), ThreadPoolExecutor(width) as pool:
                    for run in pool.map(lambda line: machine.run(*line), lines):
                        tally.update([f"runs on {device}", f"runs {condition}"])
                        tally.update(f"warnings from {check}" for _, check, _ in run.warnings)
                        wrong += [f"{device}, {condition}: {run}"] * (run.code != 0)
    return tally, wrong
