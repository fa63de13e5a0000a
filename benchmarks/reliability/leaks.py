"""Many `check()` calls in one process, and many devices in one run."""

import json

from benchmarks.timing import pretend_machine

CALLER = """
import gc, glob, json, os, threading, tracemalloc
from concurrent.futures import ThreadPoolExecutor
import preflight

def check(_):
    assert preflight.check("cuda,cpu", only="init,malloc").ok

def held():
    gc.collect()
    children = "".join(open(path).read() for path in glob.glob("/proc/self/task/*/children"))
    return dict(
        descriptors=len(os.listdir("/proc/self/fd")),
        children=len(children.split()),
        threads=threading.active_count(),
        bytes=tracemalloc.get_traced_memory()[0],
    )

tracemalloc.start()
check(0)
before = held()
list(map(check, range({calls} // 2)))
with ThreadPoolExecutor(4) as pool:
    list(pool.map(check, range({calls} // 2)))
print(json.dumps({{key: value - before[key] for key, value in held().items()}}))
"""
SLACK_BYTES = 100_000  # for the interpreter's own caches


def leaks(calls=200):
    with pretend_machine() as machine:
        run = machine.nvidia(2).python(CALLER.format(calls=calls), seconds=150 + 5 * calls)
        assert run.code == 0, run
        grown = json.loads(run.out)
        wrong = [
            f"{more} more {what}"
            for what, more in grown.items()
            if more > SLACK_BYTES * (what == "bytes")
        ]
        wrong += ["workers are left"] * bool(machine.survivors())
    tally = {f"more {what} after {calls} calls": more for what, more in grown.items()}
    for vendor in ("cuda", "ascend"):
        with pretend_machine() as machine:
            run = machine.add(vendor, 64).run("-d", vendor, "--expect", 64)
        tally[f"healthy {vendor} devices of 64"] = list(run.verdicts.values()).count("healthy")
        wrong += [str(run)] * (run.code != 0)
    return tally, wrong
