"""`preflight run` and `preflight.reserve`."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from preflight.core.report import time_stamp
from tests.fakes.machine import COMMAND, GIB
from tests.support import ADD, need, until

BRIEF = ("--only", "init,free-memory")
SHOW = ("--", "sh", "-c", 'echo "$CUDA_VISIBLE_DEVICES$ASCEND_RT_VISIBLE_DEVICES"')
HOLD = ("--", "sh", "-c", "echo $$ $CUDA_VISIBLE_DEVICES; exec cat")
thorough = pytest.mark.thorough


def run(machine, *arguments, **more):
    return machine.command("run", *BRIEF, *arguments, **more)


def start(machine, *arguments, **more):
    return machine.start("run", *BRIEF, *arguments, stdin=subprocess.PIPE, **more)


@contextlib.contextmanager
def holding(machine, *arguments, **more):
    """A job that has started, and that ends with the block."""
    with start(machine, *arguments, *HOLD, **more) as process:
        process.command_pid, process.cards = process.stdout.readline().split()
        yield process


@thorough
def test_list_shows_who_holds_the_devices_and_who_waits(machine):
    def listed(*more):
        return json.loads(machine.command("list", "--format", "json", *more).out)

    before = time_stamp()
    with holding(machine.nvidia(3), "--count", 2) as job:
        with start(machine, "--count", 2, "--wait", "5m", *SHOW) as waiter:
            [waiting] = until(lambda: listed()["waiting"])
            [reserved] = listed()["reserved"]
            words = machine.command("list").words
            assert listed("--device", "cuda:2")["reserved"] == []
            waiter.kill()
        assert (reserved["pid"], reserved["devices"]) == (job.pid, ["cuda:0", "cuda:1"])
        assert (waiting["pid"], waiting["count"], waiting["command"]) == (waiter.pid, 2, "sh")
        assert before <= reserved["since"] <= waiting["since"] <= time_stamp()
        assert f"Reserved: cuda:0-1 by pid {job.pid} (" in words
        assert f"Waiting for 2 of cuda:0-2: pid {waiter.pid} (" in words
    assert (listed()["reserved"], listed()["waiting"]) == ([], [])


def test_a_reserved_card_is_busy_for_every_other_preflight(machine):
    with holding(machine.nvidia(3), "--count", 2) as job:
        assert job.cards == "0,1"
        for level in ("quick", "passive"):
            gate = machine.run(
                "--only", "free-memory" + ",init" * (level == "quick"), "--level", level
            )
            assert list(gate.verdicts.values()) == ["busy", "busy", "healthy"]
            assert f"reserved by pid {job.pid} (" in gate.words
        assert run(machine, "--count", 1, *SHOW).out == "2\n"
        refused = run(machine, "--count", 2, *SHOW)
        assert (refused.code, refused.out) == (73, "")
        assert f"pid {job.pid}" in refused.err
        assert "(exit 73" in refused.err
        assert run(machine, "--count", 4, *SHOW).code == 74
    assert run(machine, *SHOW).out == "0,1,2\n"


@thorough
def test_it_passes_over_faulty_busy_and_shared_cards(machine, vendor, holder):
    machine.add(vendor, 5).set(f"{vendor}:0", wrong=ADD[vendor])
    machine.set(f"{vendor}:1", holders=[holder, GIB])
    machine.set(f"{vendor}:2", holders=[holder, 25 * GIB], total=32 * GIB)
    two = run(machine, "--count", 2, "-q", *SHOW)
    assert (two.code, two.out) == (0, "3,4\n")
    assert "wrong-result" in two.err
    assert run(machine, "--count", 3, *SHOW).out == "1,3,4\n"
    assert run(machine, "--count", 5, "--wait", "1h", *SHOW).code == 75
    assert run(machine, *SHOW).code == 75


@thorough
def test_the_standard_level_copies_between_the_reserved_cards_only(machine):
    machine.nvidia(3, sms=4).set("cuda:0", wrong="pf_add")
    done = machine.command("run", "--count", 2, "--only", "init,peer-copy", "-v", *SHOW)
    assert (done.code, done.out) == (0, "1,2\n")
    assert "copies with cuda:2 are exact" in done.err
    assert "internal" not in done.err


@thorough
def test_a_big_job_is_not_overtaken_and_says_who_holds_what(machine):
    with contextlib.ExitStack() as first_job:
        first = first_job.enter_context(holding(machine.nvidia(2), "--count", 1))
        big = start(machine, "--count", 2, "--wait", "5m", *SHOW)
        line = next(line for line in big.stderr if "waiting:" in line)
        assert f"cuda:0 reserved by pid {first.pid}" in line
        small = run(machine, "--count", 1, *SHOW)
        assert small.code == 73
        assert "waited longer" in " ".join(small.err.split())
    assert big.communicate()[0] == "0,1\n"


@thorough
def test_it_waits_for_a_process_that_reserved_nothing(machine, holder):
    with start(machine.nvidia(holders=[holder, 70 * GIB]), "--wait", "5m", *SHOW) as job:
        line = next(line for line in job.stderr if "waiting:" in line)
        assert f"cuda:0 in use by pid {holder}, which has not reserved it" in line
        machine.set("cuda", holders=[])
        assert job.communicate()[0] == "0\n"


@thorough
def test_jobs_that_start_together_get_different_cards_without_waiting(machine):
    jobs = [start(machine.nvidia(6) if not i else machine, "--count", 2, *HOLD) for i in range(3)]
    assert sorted(job.stdout.readline().split()[1] for job in jobs) == ["0,1", "2,3", "4,5"]
    assert [(job.communicate(), job.returncode)[1] for job in jobs] == [0, 0, 0]


def test_a_preflight_inside_the_command_can_use_its_cards(machine):
    brief = " ".join(BRIEF)
    inner = f"{COMMAND} run {brief} --count 1 -q --"
    gate = f"{COMMAND} -q {brief}"
    script = f"{gate} && {inner} sh -c '{gate} && echo $CUDA_VISIBLE_DEVICES'"
    done = run(machine.nvidia(3), "-d", "1,2", "--", "sh", "-c", script)
    assert (done.code, done.out) == (0, "1\n")


def test_a_preflight_inside_the_command_is_not_misled_by_the_outer_selection(machine):
    env = {"PREFLIGHT_DEVICE": "cuda:1-3", "PREFLIGHT_EXPECT": "3"}
    done = run(machine.nvidia(4), "--count", 2, "--", COMMAND, *BRIEF, env=env)
    assert done.code == 0, done
    assert "2 devices passed" in done.out


@pytest.mark.parametrize("inner", [BRIEF, ("run", *BRIEF, "--", "true")])
def test_a_preflight_that_lost_the_reservation_variable_says_so(machine, inner):
    done = run(machine.nvidia(), "--", "env", "-u", "PREFLIGHT_RESERVATION", COMMAND, *inner)
    words = " ".join((done.out + done.err).split())
    assert "the job that started this preflight" in words
    assert "Fix: Pass the job's PREFLIGHT_RESERVATION" in words
    assert "Wait until that run has finished" not in words


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "C"}, {"LC_CTYPE": "C.UTF-8"}])
def test_the_command_gets_the_locale_that_preflight_was_given(machine, locale):
    script = 'echo "${LC_CTYPE-unset}"'
    done = run(machine, "-d", "cpu", "--", "sh", "-c", script, env={"LANG": "C", **locale})
    assert done.out == locale.get("LC_CTYPE", "unset") + "\n"


def test_github_annotations_leave_standard_output_to_the_command(machine):
    machine.nvidia(2).set("cuda:0", wrong="pf_add")
    env = {"GITHUB_STEP_SUMMARY": str(machine.cwd / "summary")}
    done = run(machine, "--count", 1, "--format", "github", *SHOW, env=env)
    assert (done.code, done.out) == (0, "1\n")
    assert "\n::warning title=" in done.err
    assert "wrong-result" in (machine.cwd / "summary").read_text()
    refused = run(machine, "--format", "github", *SHOW)
    assert (refused.code, refused.out) == (75, "")
    assert "\n::error title=" in refused.err


def test_a_device_that_breaks_during_the_command_gets_a_github_annotation(machine):
    script = 'echo cuda.0.wrong=pf_add >> "$STANDIN_DIR/settings"; exit 9'
    done = run(machine.nvidia(), "--format", "github", "--", "sh", "-c", script)
    assert (done.code, done.out) == (9, "")
    assert "\n::error title=" in done.err


def test_the_format_variable_is_ignored(machine):
    done = run(machine.nvidia(), *SHOW, env={"PREFLIGHT_FORMAT": "nagios"})
    assert (done.code, done.out, done.err) == (0, "0\n", "preflight: reserved cuda:0\n")


def test_the_reservation_outlives_preflight_but_not_the_command(machine):
    locks = machine.folder / "locks"
    with holding(machine.nvidia(), "--lock-dir", locks) as job:
        job.kill()
        job.wait()
        until(lambda: not list(locks.glob(f"*+{job.pid}+*")))
        gate = machine.command(*BRIEF)
        assert gate.code == 3
        assert f"reserved by pid {job.command_pid} (" in gate.words
    until(lambda: not machine.survivors())
    assert list(locks.iterdir()) == []
    assert machine.command(*BRIEF).code == 0


def test_a_daemon_that_the_command_leaves_keeps_no_card(machine):
    daemon = run(machine.nvidia(), "--", "sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!").out
    try:
        assert machine.command(*BRIEF).code == 0
    finally:
        os.kill(int(daemon), signal.SIGKILL)


@thorough
@pytest.mark.skipif(os.geteuid() != 0, reason="it needs namespaces and another user")
def test_a_lock_folder_reaches_other_users_in_other_containers(machine):
    need("unshare", "setpriv")
    rights = ("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search")
    other = ("unshare", "--net", "setpriv", "--reuid=54322", *rights)
    folder = ("--lock-dir", machine.folder / "locks")
    with holding(machine.nvidia(2), "--count", 1, *folder, umask=0o077) as job:
        for name in ("calls", "contexts"):
            (machine.folder / name).chmod(0o777)
        assert run(machine, "--count", 1, *SHOW, through=other).out == "0\n"
        assert run(machine, "--count", 1, *folder, *SHOW, through=other).out == "1\n"
        assert f"pid {job.pid} (root, sh)" in machine.command(*BRIEF, *folder, through=other).words
    assert list((machine.folder / "locks").iterdir()) == []


def test_input_descriptors_arguments_and_the_exit_code_pass_through(machine):
    reader, writer = os.pipe()
    script = f'cat; echo "$@" >/dev/fd/{writer}; exit 42'
    words = ("--", "sh", "-c", script, "-", "--help", "--", "--report=json=x", "-v")
    with start(machine.nvidia(), "-q", *words, pass_fds=[writer]) as job:
        out, err = job.communicate("typed")
    os.close(writer)
    with open(reader) as extra:
        assert (job.returncode, out, extra.read()) == (
            42,
            "typed",
            "--help -- --report=json=x -v\n",
        )
    assert err == (
        "preflight: the command exited with status 42; cuda:0 passed a new check. A device may "
        "still have a fault that only this job triggers. `preflight explain LOG` finds the cause "
        "in the job's log, and `preflight compare -- COMMAND` shows whether the job fails on "
        "only one device\n"
    )


def test_a_card_that_breaks_during_the_command_is_blamed(machine):
    script = 'echo cuda.1.uncorrected=1 >> "$STANDIN_DIR/settings"; kill -SEGV $$'
    done = machine.nvidia(2).command("run", "--only", "init,ecc", "-q", "--", "sh", "-c", script)
    assert (done.code, done.err.count("\n")) == (-signal.SIGSEGV, 1)
    assert "killed by SIGSEGV; a device is now faulty: cuda:1 memory-fault" in done.err


@thorough
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_reaches_the_command(machine, number):
    script = f"trap 'exit 7' {number.value}; echo ready; while :; do sleep 0.05; done"
    with start(machine.nvidia(), "-q", "--", "sh", "-c", script) as job:
        job.stdout.readline()
        job.send_signal(number)
        _, err = job.communicate()
    assert job.returncode == 7
    assert bool(err) == (number == signal.SIGUSR1)  # a job that was told to stop needs no blame


COUNT_INTERRUPTS = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready", os.isatty(0) and os.tcgetpgrp(0) == os.getpgrp(), flush=True)
signal.sigwaitinfo([signal.SIGINT])
raise SystemExit(20 + bool(signal.sigtimedwait([signal.SIGINT], 0.5)))
"""


@thorough
def test_the_command_has_the_terminal_and_gets_ctrl_c_once(machine):
    need("setsid")
    ours, theirs = pty.openpty()
    more = {"stdin": theirs, "through": ("setsid", "--ctty", "--wait")}
    more["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    words = ("run", *BRIEF, "--", sys.executable, "-c", COUNT_INTERRUPTS)
    with machine.nvidia().start(*words, **more) as job:
        assert job.stdout.readline() == "ready True\n"
        os.write(ours, b"\x03")
        job.communicate()
    os.close(ours)
    os.close(theirs)
    assert job.returncode == 20


@pytest.mark.parametrize(
    "arguments",
    [
        "true",
        "--",
        "--count 0 -- true",
        "-- absent",
        "--typo -- true",
        "true -- true",
        "--format json -- true",
        "--lock-dir /proc/x -- true",
    ],
)
def test_bad_usage_is_one_line_and_exit_72(machine, arguments):
    done = machine.command("run", *arguments.split())
    assert (done.code, done.out, done.err.count("\n")) == (72, "", 1)


@thorough
def test_a_script_with_no_first_line_runs_as_in_a_shell(machine):
    (machine.cwd / "job").write_text("exit $1")
    (machine.cwd / "job").chmod(0o755)
    assert run(machine.nvidia(), "--", "./job", 9).code == 9


def test_with_no_accelerator_the_command_runs_only_on_request(bare):
    assert run(bare, "--", "true").code == 74
    assert run(bare, "-d", "auto", "--", "true").code == 0


RESERVE = f"""
import os, subprocess, time, preflight
def others(**env):
    line = [{COMMAND!r}, "-q", "--only", "init"]
    return subprocess.run(line, env={{**os.environ, **env}}, capture_output=True).returncode
before = dict(os.environ)
with preflight.reserve(count=2, only="init") as devices:
    assert [device.id for device in devices] == ["cuda:1", "cuda:2"]
    assert dict(os.environ) == before
    assert preflight.check([device.id for device in devices], only="init")
    assert (others(CUDA_VISIBLE_DEVICES="1,2"), others(**devices.env)) == (3, 0)
    try:
        with preflight.reserve(1, device="1,2", only="init"):
            raise AssertionError("it got a card twice")
    except preflight.PreflightError as error:
        assert error.report.verdict == "busy"
    if not (child := os.fork()):
        time.sleep(100)
        os._exit(0)
code = others(CUDA_VISIBLE_DEVICES="1,2")
os.kill(child, 9)
assert code == 0
"""


@thorough
def test_reserve_holds_its_devices_for_the_block(machine):
    done = machine.nvidia(3).set("cuda:0", wrong="pf_add").python(RESERVE)
    assert done.code == 0, done


RESERVE_FOR_A_CHILD = f"""
import os, subprocess, preflight
with preflight.reserve(device="cuda:1", only="init") as devices:
    subprocess.run([{COMMAND!r}, "--only", "init"], env={{**os.environ, **devices.env}}, check=True)
"""


def test_the_variables_of_reserve_replace_the_outer_selection(machine):
    machine.nvidia(2)
    done = machine.python(RESERVE_FOR_A_CHILD, PREFLIGHT_DEVICE="cuda:1", PREFLIGHT_EXPECT="2")
    assert done.code == 0, done


@pytest.mark.parametrize(("count", "code"), [(1, 0), (2, 74)])
def test_the_cpu_counts_as_one_device(machine, count, code):
    assert machine.command("run", "-d", "cpu", "--count", count, "--", "true").code == code
