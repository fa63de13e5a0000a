"""Suspends healthy runs at random moments, for longer than every deadline."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.timing import pretend_machine
from tests.support import BRIEF, CONTEXT, RELEASE, SYNC, suspend, until

SECONDS = 5  # the longest of the shortened deadlines is 4 s
WHO = ("the whole job", "the whole job", "only the workers", "only the supervisor")


def attempt(seed):
    """Stop a run twice, each time when it has made a random number of vendor calls."""
    pick, stops = random.Random(seed), 0
    vendor, who = pick.choice(["cuda", "ascend"]), WHO[seed % len(WHO)]
    slow = {CONTEXT[vendor]: "sleep 200", SYNC[vendor]: "sleep 5", RELEASE[vendor]: "sleep 300"}
    with pretend_machine() as machine:
        arguments = ("-d", vendor, *BRIEF)
        machine.add(vendor, 2, on=slow).command(*arguments)
        calls = len(machine.calls())
        (machine.folder / "calls").unlink()
        # One stop in three comes as the contexts are released and the workers are killed.
        moments = sorted(min(pick.randrange(calls * 3 // 2), calls - 2) for _ in range(2))
        with machine.start(*arguments, short_deadlines=True) as process:
            for moment in moments:
                until(lambda n=moment: len(machine.calls()) >= n or process.poll() is not None)
                time.sleep(pick.uniform(0, 0.3))
                pids = {
                    "only the workers": set(machine.survivors()) - {process.pid},
                    "only the supervisor": set(machine.survivors()) & {process.pid},
                }.get(who, machine.survivors())
                if pids:
                    suspend(pick.sample(sorted(pids), len(pids)), SECONDS)
                    stops += 1
            out, err = process.communicate()
    return who, stops, process.returncode and f"seed {seed}: exit {process.returncode}\n{out}{err}"


def stops(runs=100):
    """Goes on until that many runs were stopped before they ended."""
    tally, wrong, tried = Counter(), [], 0
    with ThreadPoolExecutor(4) as pool:
        while (missing := runs - tally["runs that were stopped"]) > 0:
            for who, count, problem in pool.map(attempt, range(tried, tried + missing)):
                tally.update({"runs that were stopped": int(count > 0), f"stops of {who}": count})
                wrong += [problem] if problem else []
            tried += missing
    return tally, wrong
