"""`--history` from cron, and `preflight history`."""

import contextlib
import json
import random
import resource
import sqlite3
import subprocess
import sys
import time

import pytest

from tests.fakes.machine import GIB

CRON = ("--only", "init,free-memory,ecc,thermal", "--on-busy", "skip", "--history", "h.db")
thorough = pytest.mark.thorough


def summary(machine, *arguments):
    return json.loads(machine.command("history", "h.db", "--format", "json", *arguments).out)


def test_an_alert_stays_while_a_job_hides_the_card_and_only_changes_are_printed(machine, holder):
    def cron(**settings):
        run = machine.set("cuda:1", **settings).command(*CRON, "--only-changes")
        return run.code, run.words.partition("Changed: ")[2].partition(" Replay")[0][:42], run.err

    machine.nvidia(2)
    assert cron() == (0, "", "")
    assert cron(wrong="pf_add") == (5, "cuda:1: healthy -> faulty (wrong-result)", "")
    assert cron(holders=[holder, 70 * GIB]) == (5, "", "")
    assert machine.command(*CRON, "--only-changes").out == ""
    assert cron(wrong="none", holders=[])[1].startswith("cuda:1: faulty (wrong-result) -> healthy")
    assert [d["failures"] for d in summary(machine)["devices"]] == [{}, {"wrong-result": 1}]


def test_the_page_needs_nothing_else_and_outside_text_stays_text(machine):
    machine.nvidia(name="<script>x</script> ##[error]").command(*CRON)
    run = machine.command("history", "h.db", "--report", "html=h.html")
    page = (machine.cwd / "h.html").read_text()
    assert "temperature, &#176;C" in page
    assert [each for each in ("<script", "src=", "href=", "##[") if each in page] == []
    assert "##[" not in run.out
    assert summary(machine, "--since", "0s")["runs"] == 0


@thorough
def test_a_card_is_cleared_by_its_uuid_and_counters_are_compared(machine):
    assert machine.nvidia(wrong="pf_add").command(*CRON).code == 5
    run = machine.set("cuda", corrected=9).command("--only", "ecc", "--history", "h.db")
    assert run.code == 5
    assert machine.command(*run.words.partition("run: preflight ")[2].split()[:4]).code == 0
    run = machine.set("cuda", corrected=12).command("--only", "ecc", "--history", "h.db")
    assert run.code == 0
    assert "ecc corrected errors grew from 9 to 12" in run.words


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("history absent", 2),
        ("history text", 1),
        ("history text --report json=text", 2),
        ("--only-changes", 2),
        ("--history text --report json=text", 2),
        ("--history text --log-file ./text", 2),
    ],
)
def test_bad_input_is_one_line_and_loses_nothing(machine, arguments, code):
    (machine.cwd / "text").write_text("a diary")
    run = machine.command(*arguments.split())
    assert (run.code, run.out, run.err.count("\n")) == (code, "", 1)
    assert [path.read_text() for path in machine.cwd.iterdir()] == ["a diary"]


@thorough
def test_on_a_full_disk_the_check_runs_and_the_file_stays_whole(machine):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    script = ["-d", "cpu", "--only", "init", "--history", "h.db"]
    assert machine.command(*script).code == 0
    before = (machine.cwd / "h.db").read_bytes()
    run = machine.command(*script, preexec_fn=no_room)
    assert (run.code, "bad-history" in run.out) == (0, True)
    assert summary(machine)["runs"] == 1
    assert (machine.cwd / "h.db").read_bytes() == before


WRITER = """
import sys
from preflight.backends.base.types import Identity
from preflight.history.recorder import Recorder
from preflight.process.run_context import RunContext
from preflight.runner import plan
from tests.samples import sample
recorder = Recorder(plan.make_options({"history": sys.argv[1]}), RunContext())
identities = dict.fromkeys(("cuda:0", "cuda:1"), Identity("H100"))
for _ in range(int(sys.argv[2])):
    assert recorder.record(sample(None), identities).changes == ()
    print(flush=True)
"""


@thorough
def test_writers_at_once_lose_no_run_even_if_some_are_killed(machine, request):
    def writer(count):
        line = [sys.executable, "-c", WRITER, machine.cwd / "h.db", str(count)]
        return subprocess.Popen(line, stdout=subprocess.PIPE, cwd=request.config.rootpath)

    pick, steady, done = random.Random(1), [writer(40) for _ in range(3)], 0
    for _ in range(8):
        with writer(10**6) as victim:
            victim.stdout.readline()
            time.sleep(pick.uniform(0, 0.05))
            victim.kill()
            done += 1 + len(victim.stdout.read())
    assert [(each.communicate(), each.returncode)[1] for each in steady] == [0, 0, 0]
    found = summary(machine)
    assert 120 + done <= found["runs"] <= 120 + done + 8
    assert [device["runs"] for device in found["devices"]] == [found["runs"]] * 2


@pytest.mark.parametrize("fault", [-8020, "abort"])
def test_an_npu_keeps_its_fault_when_dcmi_fails(machine, fault):
    machine.ascend(2).set("ascend:1", wrong="aclnnAdd")
    assert machine.command("--history", "h.db", "--only", "init").code == 5
    machine.set("ascend:1", wrong="none").set("ascend", on={"dcmi_init": fault})
    run = machine.run("--history", "h.db", "--only", "malloc")
    assert run.failures == {("ascend:1", "history", "wrong-result")}
    assert machine.run("--history", "h.db", "--only", "init").code == 0


def test_a_locked_file_does_not_outlast_the_timeout(machine):
    assert machine.command("-d", "cpu", "--only", "init", "--history", "h.db").code == 0
    with contextlib.closing(sqlite3.connect(machine.cwd / "h.db", isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        run = machine.run("-d", "cpu", "--only", "init", "--history", "h.db", "--timeout", "1s")
    assert "did not respond within 2 s" in run.check("history-file")["summary"]


@pytest.mark.parametrize("output", ["--report=json=h.db", "--log-file=h.db", "--bundle=h.db"])
def test_no_output_overwrites_the_history_through_a_link(machine, output):
    brief = ("-d", "cpu", "--only", "init", "--history", "link")
    history = machine.cwd / "h.db"
    (machine.cwd / "link").symlink_to(history)
    assert machine.command(*brief).code == 0
    content, inode = history.read_bytes(), history.stat().st_ino
    run = machine.command(*brief, output)
    assert (run.code, "h.db is the history" in run.err) == (2, True), run
    assert (history.read_bytes(), history.stat().st_ino) == (content, inode)


@pytest.mark.parametrize(
    ("fault", "queries"),
    [
        ({"throttle": 0x80}, ("CurrentClocksEventReasons", "CurrentClocksThrottleReasons")),
        ({"sram_worn": 1}, ("SramEccErrorStatus",)),
    ],
)
def test_a_reading_whose_query_fails_clears_no_fault(machine, fault, queries):
    def run(answer, **settings):
        on = {f"nvmlDeviceGet{query}": answer for query in queries}
        return machine.set("cuda", on=on, **settings).run("--level", "passive", "--history", "h.db")

    machine.nvidia()
    assert run("", **fault).code == 5
    assert {check for _, check, _ in run("error 999").failures} == {"history"}
    assert run("", **dict.fromkeys(fault, 0)).code == 0
