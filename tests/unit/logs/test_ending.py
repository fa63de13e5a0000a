"""How a job ended, and which evidence counts for that ending."""

import csv
import random
from pathlib import Path

import pytest

import preflight
from preflight.logs.api import explain_all

DATA = Path(__file__).parents[2] / "data"
FOLDERS = DATA / "log-folders"
OOM = "torch.OutOfMemoryError: CUDA out of memory."
WAITED = "[rank0]: Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)\n"
XID = "NVRM: Xid (PCI:0000:1b:00): 79, pid=0, GPU has fallen off the bus.\n"
STOPPED = "slurmstepd: error: *** {} 7 ON n1 CANCELLED AT 2026-03-01T10:00:00{} ***\n".format
EXITED = "srun: error: n1: task 0: Exited with exit code 1\n"


def raised(line):
    return (
        f'Traceback (most recent call last):\n  File "a.py", line 3, in <module>\n    f()\n{line}\n'
    )


def steps(count):
    return "".join(f"step {n} of 900, loss 2.{n}\n" for n in range(count))


def rows(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


# name: (the log, its ending, words of the fatal line, its cause)
CASES = {
    "an ordinary exception": (raised("KeyError: 'x'"), "exception", "KeyError", None),
    "an unknown exception": (raised("app.errors.BadShard: 7"), "exception", "BadShard: 7", None),
    "a log that stops after its start-up": (steps(3) + "n1:50:50 [0] NCCL INFO comm 0x55 rank 0 nranks 8 - Init COMPLETE\n", "unknown", "", None),
    "a NaN": (steps(3) + raised("RuntimeError: loss is nan"), "exception", "is nan", None),
    "a C++ exception": ("  what():  bad plan\nAborted (core dumped)", "exception", "bad plan", None),
    "a printed error": (f"run.sh: line 4: trian: command not found\n{EXITED}", "exception", "trian", None),
    "only an exit code": (steps(3) + EXITED, "exception", "exit code 1", None),
    "a kill": (steps(3) + "Killed\n", "signal", "Killed", None),
    "a kill, by its code": ("Process completed with exit code 137.", "signal", "137", None),
    "Ctrl-C": (steps(3) + raised("KeyboardInterrupt"), "signal", "Keyboard", None),
    "a cancellation": (STOPPED("JOB", ""), "signal", "CANCELLED", None),
    "the step of a failed task": (EXITED + STOPPED("STEP", ""), "exception", "exit code", None),
    "a time limit": (STOPPED("JOB", " DUE TO TIME LIMIT"), "time-limit", "TIME LIMIT", None),
    "a pre-emption": (STOPPED("STEP", " DUE TO PREEMPTION"), "preemption", "PREEMPTION", None),
    "a node failure": (STOPPED("JOB", " DUE TO NODE FAILURE"), "node-failure", "NODE", "unreachable"),
    "a collective": (WAITED + "Aborted (core dumped)", "collective-timeout", "Watchdog", "hang"),
    "results": (steps(3) + "Test accuracy: 0.91\n", "success", "accuracy", None),
    "cut off": (steps(3), "unknown", "", None),
    "tests that pass": (raised(OOM) + "== 3 passed in 2.1s ==", "success", "passed", None),
    "a wrapper's Done": (raised(OOM) + "Done\n", "exception", "OutOfMemory", "out-of-memory"),
    "a wrapper's success": (raised(OOM) + "Job finished successfully", "exception", "OutOf", "out-of-memory"),
    "a caught error": (raised(OOM) + steps(50), "unknown", "", None),
    "a caught error, and the time limit": (raised(OOM) + steps(5) + STOPPED("JOB", " DUE TO TIME LIMIT"), "time-limit", "LIMIT", None),
    "output from a buffer": (raised(OOM) + steps(90) + EXITED, "exception", "OutOfMemory", "out-of-memory"),
    "an error at exit": ("Done\nException ignored in: <x>\n" + raised("TypeError: y"), "success", "Done", None),
    "an earlier run": (raised(OOM) + raised("NameError: torch"), "exception", "NameError", None),
    "a later step without its input": (raised(OOM) + raised("FileNotFoundError: m.pt"), "exception", "OutOf", "out-of-memory"),
    "a chain": (raised(OOM) + "\nDuring handling of the above exception, another exception occurred:\n\n" + raised("KeyError: 3"), "exception", "OutOf", "out-of-memory"),
    "a start-up message": ("nvcc not found\n" + raised("RuntimeError: bad size"), "exception", "bad size", None),
    "a hang after steps": (raised(OOM) + steps(50) + WAITED, "collective-timeout", "Watchdog", "hang"),
    "a few buffered steps": (raised(OOM) + steps(5) + "Saved checkpoint\n", "exception", "OutOf", "out-of-memory"),
    "wandb's footer": (raised(OOM) + "wandb:  loss 0.3\n" * 40 + "wandb: Synced 5 files", "exception", "OutOf", "out-of-memory"),
    "a long clean-up": (raised(OOM) + "'out/a' -> 'keep/a'\n" * 900 + "Done\n", "exception", "OutOf", "out-of-memory"),
    "an epilogue": (raised(OOM) + "Job started: 04:00\nJob ended: 05:00\n", "exception", "OutOf", "out-of-memory"),
    "a bare crash": ("Loading data... done\nSegmentation fault\n", "signal", "Segmentation", None),
    "a failure in words": ("Results: 3 passed, 2 failed\n", "exception", "2 failed", None),
    "cut off after the gate": ("HEALTHY: 2 devices passed (exit 0)\nLoading the data\n", "unknown", "", None),
    "a device that was not picked": (f"FAIL cuda:1, ecc: memory-fault\nHEALTHY: 1 of 2 devices passed\n{raised('KeyError: 3')}", "exception", "KeyError", None),
    "a relay": ("".join(f"10:00:00 ci INFO - {line}\n" for line in raised(OOM).splitlines()), "exception", "OutOf", "out-of-memory"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_ending(name):
    log, kind, words, cause = CASES[name]
    found = preflight.explain(log)
    assert (found.ending.kind, found.cause) == (kind, cause)
    assert words in (found.ending.text or "")
    assert words in " ".join(str(found).split())
    assert set(found.to_dict()["ending"]) >= {"kind", "text", "host", "rank", "device"}


def test_a_hardware_fault_of_an_earlier_run_is_only_a_note():
    found = preflight.explain(f"{XID}=== run started ===\n{raised('KeyError: 3')}")
    assert (found.cause, [each.cause for each in found.earlier]) == (None, ["device-lost"])
    assert "does not seem to have ended this run" in str(found)


@pytest.mark.parametrize(
    ("day", "host", "cause"),
    [
        ("Mar  1", "n1", "device-lost"),
        ("Feb  1", "n1", "out-of-memory"),
        ("Mar  1", "n2", "out-of-memory"),
    ],
)
def test_a_kernel_line_counts_only_on_the_host_and_the_day_of_the_failure(day, host, cause):
    job = f"2026-03-01 10:00:05 {steps(1)}{raised(OOM)}{EXITED}"
    kernel = f"{day} 10:00:00 {host} kernel: {XID}"
    found = explain_all([("kern.log", [kernel.encode()]), ("job.log", [job.encode()])])
    assert (found.cause, bool(found.earlier)) == (cause, cause != "device-lost")
    assert found.exclude == (() if found.earlier else ("n1",))


@pytest.mark.parametrize("row", rows(FOLDERS / "labels.tsv"), ids=lambda row: row["folder"])
def test_a_job_of_eight_hosts_in_any_order_of_its_files(row):
    logs = [
        (path.name, [path.read_bytes()]) for path in sorted((FOLDERS / row["folder"]).iterdir())
    ]
    found = explain_all(logs)
    assert (found.cause or "none") in row["cause"].split("|")
    assert found.ending.host == (row["host"] or None)
    assert found.exclude == ((row["host"],) if found.cause else ())
    assert all(each.host == row["host"] for each in found.findings[:1])
    assert row["the screen must show"] in " ".join(str(found).split())
    for seed in range(3):
        random.Random(seed).shuffle(logs)
        assert explain_all(logs) == found


def test_a_host_that_only_waited_is_not_named():
    logs = [(f"node{n}/a.log", [WAITED.replace("0", str(n)).encode()]) for n in range(3)]
    found = explain_all(logs)
    assert (found.cause, found.findings[0].host, found.ending.host) == ("hang", None, None)
    assert found.exclude == ()


@pytest.mark.parametrize(
    "row", rows(DATA / "logs/more-reports/labels.tsv"), ids=lambda r: r["file"]
)
def test_the_labelled_place(row):
    found = preflight.explain((DATA / "logs/more-reports" / row["file"]).read_bytes())
    place = found.findings[0] if found.findings else found.ending
    seen = {
        "host": place.host,
        "rank": str(place.rank),
        "device": str(place.device).partition(":")[2],
    }
    assert all(seen[key] == row[key] for key in seen if row[key])


def explain_files(**logs):
    return explain_all((f"{name}.log", [log.encode()]) for name, log in logs.items())


def nccl(host, rank, size):
    return f"{host}:4{rank}:50 [0] NCCL INFO comm 0x5 rank {rank} nranks {size} cudaDev 0 - Init\n"


def test_a_fault_before_tests_that_pass_is_a_note():
    found = preflight.explain(f"{raised(OOM)}== test session starts ==\n== 3 passed in 2.1s ==")
    assert (found.cause, [each.cause for each in found.earlier]) == (None, ["out-of-memory"])


@pytest.mark.parametrize(
    "other",
    [
        STOPPED("JOB", " DUE TO TIME LIMIT"),
        raised("ValueError: worker died"),
        "2026-03-09 01:00:00 Job finished\n",
    ],
)
def test_a_ranks_fault_outranks_the_ending_of_another_file(other):
    found = explain_files(a=other, rank1=f"2026-03-01 09:00:00 a warning\n{raised(OOM)}")
    assert (found.cause, found.ending.rank) == ("out-of-memory", 1)


def test_the_processes_are_those_of_the_last_run():
    first = "".join(nccl(f"old{n}", n, 4) for n in range(4)) + STOPPED("JOB", " DUE TO PREEMPTION")
    second = "Job started\n" + nccl("new0", 0, 2) + nccl("new1", 1, 2) + steps(3)
    fault = "[rank1]: RuntimeError: CUDA error: uncorrectable ECC error encountered"
    assert preflight.explain(first + second + fault).exclude == ("new1",)


def test_after_a_time_out_only_the_kernel_lines_of_the_jobs_hosts_count():
    job = f"{nccl('n1', 0, 2)}2026-03-02 04:10:00 {WAITED}"
    lines = [("Mar  1 09", "n9"), ("Mar  2 04", "n1"), ("Mar  3 23", "n8")]
    found = explain_files(
        job=job, kern="".join(f"{at}:00:00 {host} kernel: {XID}" for at, host in lines)
    )
    assert (found.cause, found.exclude) == ("device-lost", ("n1",))
    assert [each.host for each in found.earlier] == ["n9", "n8"]


@pytest.mark.parametrize(
    ("log", "hosts"),
    [
        (
            STOPPED("JOB", " DUE TO NODE FAILURE").replace("d:", "d-n1:")
            + "srun: error: Node failure on n7",
            ("n7",),
        ),
        ("FAIL node02, init: memory-fault", ("node02",)),
    ],
)
def test_the_hosts_to_avoid(log, hosts):
    assert preflight.explain(log).exclude == hosts


def test_a_rank_that_has_lost_its_peer_is_not_the_place():
    assert preflight.explain("[rank0]: RuntimeError: Connection closed by peer").ending.rank is None


def test_the_specific_message_in_an_exception_decides_between_files():
    fault = raised("RuntimeError: CUDA error: uncorrectable ECC error encountered")
    found = explain_files(node01=raised("ValueError: x"), node02=fault)
    assert (found.cause, found.exclude) == ("memory-fault", ("node02",))


def test_a_banner_in_the_first_run_keeps_what_is_known_of_the_processes():
    start = f"{nccl('n1', 1, 2)}WARNING: nvcc not found\nwandb: Tracking run with wandb\n{steps(3)}"
    assert preflight.explain(f"{start}[rank1]: {OOM}").ending.host == "n1"
