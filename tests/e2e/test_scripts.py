"""A site's own scripts, as real programs."""

import signal
import sys
from pathlib import Path

import pytest

from preflight.config.toml_text import value_of
from tests.fakes.machine import GIB
from tests.support import need, until

thorough = pytest.mark.thorough
NAGIOS = Path("/usr/lib/nagios/plugins")


def entry(command, name="site-a", **more):
    command = ["sh", "-c", command] if isinstance(command, str) else list(map(str, command))
    return "--setting", f"script = [{value_of({'name': name, 'command': command, **more})}]"


def only(machine, *entries, **more):
    return machine.run("-d", "cpu", "--only", "init,site", *entries, **more)


@pytest.mark.parametrize(
    ("command", "code", "status", "summary"),
    [
        ("echo 'OK - 5% used | used=5%'; echo more", 0, "pass", "OK - 5% used"),
        ("echo WARNING; exit 1", 0, "warn", "WARNING"),
        ("echo CRITICAL >&2; exit 2", 4, "fail", "CRITICAL"),
        ("echo UNKNOWN; exit 3", 1, "error", "sh exited with status 3: UNKNOWN"),
        ("kill -SEGV $$", 1, "error", "sh was killed by SIGSEGV"),
        (["/absent"], 1, "error", "/absent cannot be started: No such file or directory"),
        (["echo", "$HOME; `id`"], 0, "pass", "$HOME; `id`"),
        (
            [sys.executable, "-c", "raise KeyError('port')"],
            1,
            "error",
            f"{sys.executable} exited with status 1: KeyError: 'port'",
        ),
        ("pwd; cat", 0, "pass", "/"),
    ],
)
def test_a_script_follows_the_nagios_convention(machine, command, code, status, summary):
    run = only(machine, *entry(command))
    check = run.check("site-a")
    assert (run.code, check["status"], check["summary"]) == (code, status, summary)


@pytest.mark.parametrize(
    ("command", "timeout", "code", "words"),
    [
        ("trap '' TERM; echo waiting; sleep 600", 1, 1, "did not end within 1 s"),
        ("yes flood", 1, 1, "did not end within 1 s, and was killed: flood"),
        ("head -c 50000000 /dev/zero | tr '\\0' x", 60, 0, "x" * 297 + "..."),
        (r"printf '\033[31mred\033]0;t\007\r::error::x\377\n'; exit 1", 60, 0, r"red\x1b]0;t\x07"),
        ("sleep 600 & echo left", 60, 0, "left"),
        ("(setsid sh -c 'sleep 600 & sleep 600' &); echo left", 60, 0, "left"),
        ("(setsid sleep 600 &); kill -STOP $$", 1, 1, "did not end"),
    ],
)
def test_a_script_that_misbehaves_gives_a_clean_report(machine, command, timeout, code, words):
    run = only(machine, *entry(command, timeout=timeout), "-v", "--format", "github")
    assert (run.code, run.verdicts) == (code, {"cpu:0": "healthy"}), run
    assert words in run.check("site-a")["summary"]
    assert all(line.isprintable() and " ::error" not in line for line in run.out.split("\n"))
    assert machine.survivors() == []


@thorough
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_if_the_run_is_stopped(machine, number):
    started = machine.folder / "started"
    command = entry(f"(setsid sleep 600 &); touch {started}; sleep 600", timeout="10m")
    with machine.start("-d", "cpu", "--only", "init,site", *command) as process:
        until(started.exists)
        process.send_signal(number)
        out, _ = process.communicate()
    assert ("site-a: interrupted" in out) == (number == signal.SIGINT)
    until(lambda: not machine.survivors())


@thorough
def test_scripts_run_in_parallel(machine):
    def meet(own, other):
        command = f"cd {machine.folder}; touch {own}; until [ -e {other} ]; do sleep 0.1; done"
        return entry(command, f"site-{own}")

    assert only(machine, *meet("a", "b"), *meet("b", "a")).code == 0


@pytest.mark.parametrize(("failure", "verdict"), [("faulty", "faulty"), ("environment",) * 2])
def test_a_devices_script_sees_only_that_device(machine, failure, verdict):
    command = 'echo "$CUDA_VISIBLE_DEVICES"; [ "$PREFLIGHT_SCRIPT_DEVICE" != cuda:1 ] || exit 2'
    arguments = entry(command, scope="device", failure=failure, fix="Call Rack 7.")
    run = machine.nvidia(3).run(
        "--only", "init,site-a", *arguments, env={"CUDA_VISIBLE_DEVICES": "2,0"}
    )
    assert run.verdicts == {"cuda:0": "healthy", "cuda:1": verdict}
    seen = [run.check("site-a", device)["summary"] for device in run.verdicts]
    assert seen in (["2", "0"], [run.device(device)["uuid"] for device in run.verdicts])
    assert "Fix: Call Rack 7." in run.words
    assert "site" in run.words.partition("verdict")[0]


def test_a_script_whose_file_is_missing_blames_no_device(machine):
    script = entry([sys.executable, "/absent.py"], scope="device", failure="faulty")
    run = machine.nvidia().run("--only", "init,site-a", *script)
    assert (run.code, run.verdicts) == (1, {"cuda:0": "error"})
    assert "/absent.py" in run.check("site-a", "cuda:0")["summary"]


@thorough
@pytest.mark.parametrize("held", [70, 1])
def test_only_a_passive_script_runs_on_a_device_in_use(machine, holder, held):
    machine.nvidia(holders=[holder, held * GIB])
    scripts = (
        *entry("true", scope="device"),
        *entry("true", "site-b", scope="device", level="passive"),
    )
    run = machine.run("--only", "free-memory,site", *scripts)
    assert [run.check(name, "cuda:0")["status"] for name in ("site-a", "site-b")] == [
        "skip",
        "pass",
    ]


@thorough
def test_a_script_has_a_level_and_hosts_and_is_listed(machine):
    scripts = (*entry("exit 2", level="standard"), *entry("exit 2", "site-b", hosts="other[1-3]"))
    run = machine.run("-d", "cpu", "--skip", "reduce", *scripts)
    assert (run.code, run.check("site-b")["summary"]) == (0, "not for this host")
    listed = machine.command("list", "-d", "cpu", "--level", "standard", *scripts).out
    assert ("site-a" in listed, "site-b" in listed) == (True, False)


@thorough
def test_a_scripts_fault_is_remembered_until_that_script_passes(machine):
    def run(code, *more):
        script = entry(f"exit {code}", scope="device", failure="faulty")
        return machine.run("--history", "history.db", "--skip", "reduce", *script, *more)

    machine.nvidia()
    assert run(2).report["changes"] == ["cuda:0: healthy -> faulty (script-found-fault)"]
    assert [run(0, "--skip", "site-a").code, run(3).code, run(0, "--only", "site").code] == [
        5,
        5,
        0,
    ]


@thorough
def test_a_script_that_says_the_same_of_every_device_blames_none(machine):
    broken = entry("echo no such file; exit 2", scope="device", failure="faulty")
    run = machine.nvidia(2).run("--only", "site", *broken)
    assert set(run.verdicts.values()) == {"error"}
    assert "Run the script by hand." in run.words


@thorough
def test_the_history_announces_each_script_that_fails(machine):
    def changes(*codes):
        scripts = (*entry(f"exit {codes[0]}"), *entry(f"exit {codes[1]}", "site-b"))
        return only(machine, *scripts, "--history", "history.db").report["changes"]

    assert changes(2, 0) == ["host: healthy -> environment (script-failed in site-a)"]
    assert [len(changes(2, 2)), len(changes(0, 2)), len(changes(0, 2))] == [1, 1, 0]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("limits", "code", "word"), [(("0", "0"), 0, "OK"), (("100%", "100%"), 4, "CRITICAL")]
)
def test_a_real_nagios_plug_in(machine, limits, code, word):
    need(NAGIOS / "check_disk")
    run = only(
        machine, *entry([NAGIOS / "check_disk", "-w", limits[0], "-c", limits[1], "-p", "/"])
    )
    summary = run.check("site-a")["summary"]
    assert (run.code, summary.split()[:2], "|" in summary) == (code, ["DISK", word], False), run
