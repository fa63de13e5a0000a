"""Merging the reports of a large fleet."""

import json
import os
import random
import sys

from benchmarks import timing
from tests.fakes.machine import COMMAND

HOSTS = 10_000
PARSE = "import glob, json, sys\nfor p in glob.glob(sys.argv[1] + '/*'): json.load(open(p))"


def write_reports(machine, hosts):
    """Real reports of the standard level, with rates that vary and a fault on 1 host in 100."""
    level = ("--level", "standard", "--memory", "8M")
    good = machine.nvidia(8, sms=4).run(*level).report
    bad = machine.set("cuda:3", wrong="pf_add").run(*level).report
    rates = random.Random(1)
    for index in range(hosts):
        report = good if index % 100 else bad
        for data in (
            check["metrics"] for device in report["devices"] for check in device["checks"]
        ):
            data.update({key: rates.gauss(2900, 40) for key in data if "gb_per_s" in key})
        (machine.cwd / f"{index}.json").write_text(
            json.dumps({**report, "host": f"gpu{index:05}"}, indent=2)
        )


def fleet():
    with timing.pretend_machine() as machine:
        write_reports(machine, HOSTS)
        size = sum(map(os.path.getsize, machine.cwd.iterdir())) >> 20
        files = [f"--report={name}={machine.folder}/fleet.{name}" for name in ("json", "html")]
        seconds, peak = timing.cost(COMMAND, "fleet", machine.cwd, *files, code=5)
        floor, _ = timing.cost(sys.executable, "-c", PARSE, machine.cwd)
    timing.show_ratio(f"{HOSTS} hosts of 8 ({size} MiB), over json.load alone", seconds, floor)
    timing.show("its peak memory", f"{peak:.0f} MiB")


BENCHMARKS = {"fleet": fleet}
