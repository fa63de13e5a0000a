"""Merging reports."""

import gzip
import json
import os
import subprocess
from dataclasses import replace

import pytest

from preflight import Report
from preflight.core.report import time_stamp
from tests.netns import script
from tests.samples import node, sample
from tests.support import until


def store(machine, *made):
    for index, report in enumerate(made):
        (machine.cwd / f"{index}.json").write_text(json.dumps(report.to_dict()))
    return machine


def merged(machine, *arguments):
    run = machine.command("fleet", *arguments, "--report", f"json={machine.folder}/fleet")
    return run, json.loads((machine.folder / "fleet").read_text())


def test_hosts_are_folded_by_diagnosis(machine):
    bad = {2: "wrong-result", 3: "wrong-result", 7: "device-occupied"}
    run, fleet = merged(
        store(machine, *(sample(bad.get(i), host=f"gpu{i:02}") for i in range(12))), "."
    )
    assert (run.code, fleet["verdict"]) == (5, "faulty")
    assert [(d["cause"], d["hosts"]) for d in fleet["diagnoses"]] == [
        ("wrong-result", ["gpu02", "gpu03"]),
        ("device-occupied", ["gpu07"]),
    ]
    assert "healthy 9 gpu[00-01,04-06,08-11]" in run.words


def test_what_is_odd_among_the_same_model_warns(machine):
    rates = [2900 + 7 * (i % 5) for i in range(8)]
    usual = [node(f"n{i}", rates) for i in range(6)]
    odd = [
        node("slow", [*rates[:7], 2300]),
        node("seven", rates[:7]),
        node("older", rates, driver="535.104.05"),
        node("another-model", [300] * 4, driver="470.256.02", model="T4"),
        replace(node("forgotten", rates), started=time_stamp(3 * 86400)),
    ]
    run, fleet = merged(store(machine, *usual, *odd), ".")
    assert (run.code, {d["check"]: d["hosts"] for d in fleet["diagnoses"]}) == (
        0,
        {"slow": ["slow"], "odd-count": ["seven"], "odd-driver": ["older"], "stale": ["forgotten"]},
    )
    assert "slow cuda:7: memory-sweep: 2300 GB/s" in run.words
    assert machine.command("fleet", ".", "--strict").code == 4


def test_a_bad_file_is_named_and_the_rest_are_merged(machine):
    whole = json.dumps(sample(None).to_dict())
    lie = whole.replace('"verdict": "healthy", "probed"', '"verdict": "faulty", "probed"')
    files = {"cut": whole[:300], "empty": "", "foreign": "[1]", "text": "hello", "lie": lie}
    files["newer"] = whole.replace('"schema": 1', '"schema": 2')
    files["huge"] = whole.replace('"metrics": {}', '"metrics": {"gb_per_s": 1e999}')
    for name, content in files.items():
        (machine.cwd / name).write_text(content)
    run, fleet = merged(store(machine, sample(None)), "0.json", "absent", *files)
    verdicts = {each["host"]: each["verdict"] for each in fleet["hosts"]}
    assert (run.code, verdicts) == (
        1,
        {"ci-07": "healthy", **dict.fromkeys([*files, "absent"], "error")},
    )
    assert all(f" {name}: it" in run.words for name in files)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32-le"])
def test_reports_in_a_row_under_one_name_all_count(machine, encoding):
    both = "\r\n".join(json.dumps(sample(cause).to_dict()) for cause in ("hang", None))
    (machine.cwd / "both").write_text(both, encoding)
    run, fleet = merged(machine, "both")
    assert (run.code, len(fleet["hosts"])) == (5, 2)


def test_an_expected_host_with_no_report_is_an_error(machine):
    store(machine, sample(None, host="gpu1.example.org"))
    run, fleet = merged(machine, ".", "--nodes", "gpu[1-3]")
    assert (run.code, fleet["diagnoses"][0]["hosts"]) == (1, ["gpu2", "gpu3"])


@pytest.mark.thorough
def test_a_summary_may_lie_among_the_reports_but_replaces_none(machine):
    store(machine, sample(None))
    for _ in range(2):
        assert machine.command("fleet", ".", "--report", "json=fleet.json").code == 0
    assert "1 of 1 host healthy" in machine.command("fleet", ".", "0.json").out
    assert machine.command("fleet", "0.json", "--report", "json=0.json").code == 2
    assert json.loads((machine.cwd / "0.json").read_text()) == sample(None).to_dict()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "name reports to merge"),
        ("--nodes gpu[1-", "write hosts as in"),
        ("--nodes=-x", "write hosts as in"),
        ("--nodes gpu[1-50000000]", "the limit is 100,000 hosts"),
        ("--slurm --nodes gpu[1-99999999999]", "the limit is 100,000 hosts"),
        ("a --nodes r[1-1000]n[1-1000]", "the limit is 100,000 hosts"),
        ("a --max-age soon", "--max-age: cannot use"),
        ("a --level deep", "--level: stored reports are only merged"),
        ("a --setting expect=4", "--setting expect: stored reports are only merged"),
        ("--nodes a --wait x", "--wait: cannot use"),
    ],
)
def test_bad_usage_is_one_line(machine, arguments, words):
    run = machine.command("fleet", *arguments.split())
    assert (run.code, run.out, run.err.count("\n")) == (2, "", 1)
    assert words in run.err


def test_a_summary_is_recognised_however_it_is_formatted(machine):
    _, summary = merged(store(machine, sample(None)), ".")
    (machine.cwd / "summary.json").write_text(json.dumps(summary, sort_keys=True))
    assert machine.command("fleet", ".").code == 0


def test_our_own_variables_do_not_reach_the_hosts_through_srun(machine):
    script(machine.folder / "sinfo", "echo 'n1|p|gpu:1|idle|none'")
    script(machine.folder / "srun", 'while [ "$1" != /bin/sh ]; do shift; done; exec "$@"')
    env = {"PATH": f"{machine.folder}:/bin", "PREFLIGHT_QUIET": "1", "PREFLIGHT_STRICT": "1"}
    machine.env.update(env, STANDIN_ROOM="/dev/shm 64 64")  # which warns
    arguments = ["fleet", "--slurm", "--no-strict", "-d", "cpu", "--only", "init,shm"]
    start = f"import runpy, sys; sys.argv[1:] = {arguments}; runpy.run_module('preflight')"
    run = machine.python(start)  # as `python -m preflight`, with preflight not on the path
    assert run.code == 0, run


def arguments_that_hosts_get(machine, *arguments):
    """Run `fleet --slurm` on hosts that pass. Returns the command lines that they were given."""
    store(machine, sample(None))
    script(
        machine.folder / "sinfo",
        "echo 'n1|p|gpu:1|idle|none'; echo 'n2|p|gpu:1|idle|none'; echo 'n3|p|gpu:1|idle|none'",
    )
    script(machine.folder / "srun", 'while [ "$1" != /bin/sh ]; do shift; done; exec "$@"')
    program = script(machine.folder / "host", 'echo "$@" >> lines; cat 0.json')
    env = {"PATH": f"{machine.folder}:/bin"}  # it has no scontrol
    run = machine.command("fleet", "--slurm", "--command", program, *arguments, env=env)
    assert run.code == 0, run
    return sorted((machine.cwd / "lines").read_text().splitlines())


def test_paths_on_the_hosts_are_passed_on_and_not_used_here(machine):
    paths = "--framework torch --python /absent/python --lock-dir locks"
    lines = arguments_that_hosts_get(machine, "--nodes", "n[1,3]", "--fanout=1", *paths.split())
    assert lines == [f"{paths} --format=json --timeout=300.000"] * 2
    assert not (machine.cwd / "locks").exists()


def test_the_options_of_an_all_reduce_reach_each_host(machine):
    shared = "--min-bandwidth 100 --join-timeout 1m --python /absent/python"
    typed = f"--nodes n[2-3] --all-reduce --rendezvous [::1]:7000 {shared}"
    *_, first, second = arguments_that_hosts_get(machine, *typed.split())
    for rank, line in enumerate((first, second)):
        place = f"--nnodes=2 --node-rank={rank} --rendezvous=[::1]:7000 --node-name=n{rank + 2}"
        assert line.startswith(f"cluster --own-report {place} {shared} ")


def test_strict_excuses_a_device_that_its_host_excused(machine, holder):
    machine.nvidia(holders=[holder, 1 << 30])
    machine.command("--on-busy", "skip", "--strict", "--report", "json=0.json")
    assert machine.command("fleet", "0.json", "--strict").code == 0


def test_a_folder_is_read_whole_and_the_rest_is_named(machine):
    (machine.cwd / "rack/deep").mkdir(parents=True)
    (machine.cwd / ".git").mkdir()
    for name in ("rack/deep/a.json", "B.JSON", "c.json.gz", ".git/d.json", "e.json.bak"):
        content = json.dumps(sample("hang", host=name).to_dict()).encode()
        (machine.cwd / name).write_bytes(gzip.compress(content) if "gz" in name else content)
    os.mkfifo(machine.cwd / "pipe.json")
    (machine.cwd / "loop").symlink_to(".")
    (machine.cwd / "rack").rename(machine.folder / "rack")
    (machine.cwd / "rack").symlink_to(machine.folder / "rack")
    run, fleet = merged(machine, ".")
    assert {host["host"] for host in fleet["hosts"]} == {"rack/deep/a.json", "B.JSON", "c.json.gz"}
    assert fleet["left_out"] == ["./.git/", "./e.json.bak", "./pipe.json"]
    assert "of reports: ./.git/, ./e.json.bak and ./pipe.json" in run.words


def test_a_merge_that_is_killed_leaves_no_green_summary(machine):
    merged(store(machine, sample(None)), ".")
    summary = machine.folder / "fleet"
    with machine.start("fleet", "-", "--report", f"json={summary}", stdin=subprocess.PIPE) as run:
        until(lambda: json.loads(summary.read_text())["verdict"] == "error")
        run.kill()
    assert "still running, or killed" in summary.read_text()


def test_reports_may_come_through_a_pipe(machine):
    both = "".join(json.dumps(sample(cause).to_dict()) for cause in (None, "hang"))
    with machine.start("fleet", "-", stdin=subprocess.PIPE) as process:
        out, _ = process.communicate(both)
    assert "FAULTY: 1 of 2 hosts" in out


def test_what_is_past_a_limit_is_refused_by_name(machine):
    many = sample(None).to_dict()
    many["devices"] *= 2049
    whole = gzip.compress(json.dumps(sample(None).to_dict()).encode())
    files = {
        "endless.json.gz": (gzip.compress(b" " * (1 << 20)) * 10_000, "limit of 16 MiB"),
        "deep.json": (b"[" * 1_000_000, "nested too deeply"),
        "many.json": (json.dumps(many).encode(), "more than 4096 devices"),
        "cut.json.gz": (whole[:-20], "it cannot be read"),
    }
    for name, (content, _) in files.items():
        (machine.cwd / name).write_bytes(content)
    run, fleet = merged(machine, *files)
    said = {host["host"]: host["findings"][0]["summary"] for host in fleet["hosts"]}
    assert run.code == 1
    assert [name for name, (_, words) in files.items() if words not in said[name]] == []


def test_copies_of_different_sizes_are_not_compared(machine):
    def measured(memory, rate, host):
        report = machine.run("--only", "bandwidth", "--memory", memory).report
        check = next(c for c in report["devices"][0]["checks"] if c["name"] == "bandwidth")
        check["metrics"].update({name: rate for name in check["metrics"] if "gb_per_s" in name})
        check.update(status="pass", cause=None)
        return replace(Report.from_dict(report), host=host)

    machine.nvidia(memory=1 << 30)
    full = measured("128M", 100, "")
    hosts = [replace(full, host=name) for name in "abcd"]
    hosts += [measured("2M", 1, "tiny"), measured("64M", 50, "half"), measured("128M", 50, "slow")]
    _, fleet = merged(store(machine, *hosts), ".")
    assert [(each["check"], each["hosts"]) for each in fleet["diagnoses"]] == [("slow", ["slow"])]


def test_one_name_for_all_hosts_is_refused(machine):
    run = machine.command("fleet", "--nodes", "a,b", "--host-name", "c")
    assert (run.code, run.err.count("\n")) == (2, 1)
    assert "--host-name" in run.err
