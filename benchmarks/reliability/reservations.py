"""Many jobs of mixed sizes through `run` on eight devices, some of them killed at random."""

import contextlib
import os
import random
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.timing import pretend_machine
from tests.support import until

SIZES = (1, 1, 2, 2, 2, 3, 4, 8)
KILLS = ("preflight while it waits", "preflight alone", "the command alone", "both")
# The job locks a file for each of its cards, which fails if another job has that card too.
JOB = """
import fcntl, os, sys, time
cards, held = os.environ["CUDA_VISIBLE_DEVICES"].split(","), []
assert len(set(cards)) == int(sys.argv[1])
for card in cards:
    held.append(open("card" + card, "w"))
    fcntl.flock(held[-1], fcntl.LOCK_EX | fcntl.LOCK_NB)
print(os.getpid(), flush=True)
time.sleep(float(sys.argv[2]))
"""


def job(machine, seed, kill, options):
    pick = random.Random(seed)
    size = SIZES[seed % len(SIZES)]
    time.sleep(pick.uniform(0, 2))
    arguments = ("run", "--count", size, "--wait", "10m", "--only", "init,free-memory", *options)
    command = (sys.executable, "-S", "-c", JOB, size, pick.uniform(0.5, 1.5))
    with machine.start(*arguments, "--", *command) as process:
        if kill == KILLS[0]:
            time.sleep(pick.uniform(0, 2))
            process.kill()
        elif kill and (pid := process.stdout.readline()):
            victims = {KILLS[1]: [process.pid], KILLS[2]: [pid], KILLS[3]: [process.pid, pid]}
            for victim in victims[kill]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(victim), signal.SIGKILL)
        _, err = process.communicate()
    is_wrong = "Traceback" in err or process.returncode not in ((0, -9) if kill else (0,))
    return is_wrong and f"job {seed}, killed: {kill}: exit {process.returncode}\n{err}"


def reservations(rounds=10, jobs=20):
    """Every second round uses a lock folder too."""
    tally, wrong = Counter(), []
    for number in range(rounds):
        pick = random.Random(number)
        kills = pick.sample([*KILLS, *KILLS[:2], *[None] * (jobs - 6)], jobs)
        with pretend_machine() as machine, ThreadPoolExecutor(jobs) as pool:
            options = ("--lock-dir", machine.folder / "locks") * (number % 2)
            machine.nvidia(8)
            started = [
                pool.submit(job, machine, jobs * number + index, kill, options)
                for index, kill in enumerate(kills)
            ]
            wrong += filter(None, (each.result() for each in started))
            until(lambda machine=machine: not machine.survivors())
            last = machine.command("run", "--count", 8, "--only", "init", *options, "--", "true")
            wrong += [f"a card stayed reserved: {last}"] * (last.code != 0)
        tally.update(f"killed: {kill}" if kill else "jobs that had to finish" for kill in kills)
    return tally, wrong
