"""SIGINT, SIGTERM and SIGKILL at random moments of a run."""

import json
import random
import signal
import time
from collections import Counter
from pathlib import Path

from benchmarks.timing import pretend_machine
from tests.support import BRIEF, until


def hear_interrupts():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def is_locked(machine):
    """A dying worker loses its environment a moment before its sockets."""
    uuids = [machine.get(f"cuda:{index}", "uuid") for index in (0, 1)]
    for _ in range(100):
        if not any(uuid in Path("/proc/net/unix").read_text() for uuid in uuids):
            return False
        time.sleep(0.02)
    return True


def signals(rounds=100):
    """From when it has taken the older report down; how soon that is, is measured too."""
    tally, wrong, pick, delays = Counter(), [], random.Random(1), []
    with pretend_machine() as machine:
        report = machine.nvidia(2).cwd / "report.json"
        arguments = ("-d", "cuda", *BRIEF, "--report", f"json={report}")
        started = time.monotonic()
        machine.command(*arguments, "--seed", 1)
        length, green = time.monotonic() - started, report.read_text()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL) * rounds:
            report.write_text(green)
            with machine.start(*arguments, preexec_fn=hear_interrupts) as process:
                started = time.monotonic()
                while report.read_text() == green and process.poll() is None:
                    time.sleep(0.001)
                delays.append(time.monotonic() - started)
                time.sleep(pick.uniform(0, length))
                process.send_signal(number)
                _, err = process.communicate()
            until(lambda: not machine.survivors())
            left = json.loads(report.read_text())
            problems = {
                "a traceback": "Traceback" in err,
                "a stale report": left["seed"] == 1,
                "a green report of less than a whole run": left["exit_code"] == 0
                and [d["probed"] for d in left["devices"]] != [True] * 2,
                "a lock": is_locked(machine),
                "litter": machine.litter() != [report],
            }
            tally[f"{number.name} {'too late' if process.returncode == 0 else 'in time'}"] += 1
            wrong += [f"{number.name} left {name}" for name, found in problems.items() if found]
    tally["ms until the older report is down, the median"] = round(
        1000 * sorted(delays)[len(delays) // 2]
    )
    return tally, wrong
