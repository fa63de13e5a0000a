"""Options, variables, streams and report files."""

import json
import os
import pty
import re
import subprocess

import pytest

import preflight
from tests.support import need

CPU = ("-d", "cpu", "--only", "init")


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["--device", "tpu"], "use all, auto"),
        (["--device", ""], "use all, auto"),
        (["--device", "cuda:0, x"], "cannot use 'cuda:0, x';"),
        (["--only", ","], "cannot use ',';"),
        (["--min-free", "50"], "50% or 50GiB"),
        (["--wait", "soon"], "1m30s"),
        (["--only", "maloc"], "did you mean malloc?"),
        (["--report", "json=x", "--report", "junit=./x"], "a separate file"),
        (["fleet", "nagios", "--bogus"], "--bogus"),
        (["--format", "xml"], "table"),
        (["--report", "out.json"], "FORMAT=FILE"),
        (["--report", "json=/proc/nowhere/out.json"], "cannot write"),
        (["--report", "json=."], "cannot write"),
        (["--devise", "cpu"], "--device"),
        (["--seed"], "requires an argument"),
        (["lsit"], "did you mean list?"),
        (["-d", "cpu", "list"], "after `list`"),
    ],
)
def test_bad_usage_is_one_line_that_names_the_fix(machine, arguments, hint):
    run = machine.command(*arguments)
    assert (run.code, run.out, run.err.count("\n")) == (2, "", 1), run
    assert hint in run.err


def test_a_flag_wins_over_its_variable(machine):
    env = {"PREFLIGHT_DEVICE": "cpu", "PREFLIGHT_SEED": "7", "PREFLIGHT_ONLY": "init, malloc"}
    assert machine.run(env=env).report["seed"] == 7
    assert machine.run("--seed", "8", env=env).report["seed"] == 8
    assert "PREFLIGHT_WAIT" in machine.command(env={"PREFLIGHT_WAIT": "x"}).err


def test_a_repeated_device_flag_adds_up(machine):
    run = machine.nvidia(3).run("-d", "cuda:0", "-d", "cuda:2", "--only", "init")
    assert list(run.verdicts) == ["cuda:0", "cuda:2"]


def test_version_and_help(machine):
    assert machine.command("--version").out == f"preflight {preflight.__version__}\n"
    assert "--min-free" in machine.command("-h").out


def test_verbose_shows_every_check(machine):
    run = machine.run("-d", "cpu", "-v")
    for check in [*run.report["checks"], *run.device("cpu:0")["checks"]]:
        assert check["name"] in re.findall(r"[\w-]+", run.words)
    assert run.out.count("not for cpu devices") == 1


def test_the_table_leads_with_what_failed(machine):
    run = machine.nvidia(2).set("cuda:1", wrong="pf_add").run("--only", "init")
    assert run.out.startswith("FAIL cuda:1, init: wrong-result\n")
    assert run.out.splitlines()[-1].startswith("FAULTY: 1 of 2 devices")


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_is_for_terminals(machine, env, coloured):
    ours, theirs = pty.openpty()
    with machine.start(*CPU, stdout=theirs, env=env) as process:
        process.communicate()
    shown = os.read(ours, 65536)
    os.close(ours), os.close(theirs)
    assert (b"\x1b[32m" in shown) == coloured
    assert "\x1b" not in machine.command(*CPU).out


def test_an_ascii_locale_gets_ascii(machine):
    env = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    run = machine.nvidia(name="显卡").run("-d", "cuda", "--only", "init", env=env)
    assert run.code == 0
    assert run.out.isascii()
    assert run.device("cuda:0")["name"] == "显卡"


def test_reports_go_through_links_to_new_folders_and_to_streams(machine):
    (machine.cwd / "link").symlink_to("real.json")
    files = ("json=link", "table=a/b/out.txt", "json=/dev/stderr")
    run = machine.command(*CPU, *(part for file in files for part in ("--report", file)))
    assert (machine.cwd / "link").is_symlink()
    assert json.loads((machine.cwd / "real.json").read_text()) == json.loads(run.err)
    assert (machine.cwd / "a/b/out.txt").read_text() == run.out


def test_bad_usage_leaves_an_older_report_alone(machine):
    (machine.cwd / "out.json").write_text("old")
    assert machine.command("--report", "json=out.json", "--wait", "x").code == 2
    assert machine.command("--report", "json=out.json", "--report", "junit=./out.json").code == 2
    assert (machine.cwd / "out.json").read_text() == "old"


def test_output_that_cannot_be_written_is_not_green(machine):
    run = machine.run(*CPU, "--report", "json=/dev/full")
    assert (run.code, run.report["verdict"]) == (1, "healthy")
    assert run.err == "preflight: --report: cannot write /dev/full: No space left on device\n"
    with machine.start(*CPU, stdout=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == "preflight: cannot write to standard output: Broken pipe\n"
    assert process.returncode == 1


def test_a_report_that_finds_the_disk_full_is_one_line(machine):
    need("unshare")
    script = (
        'mkdir full; mount -t tmpfs -o size=64k none full; cat /dev/zero >full/x 2>&-; exec "$@"'
    )
    through = ("unshare", "-rm", "sh", "-c", script, "-")
    run = machine.command(*CPU, "--report", "json=full/r", through=through)
    assert run.code == 2
    assert run.err.count("\n") == 1
    assert "No space left" in run.err


def test_words_that_are_not_ours_leave_a_report_untouched(machine):
    report = machine.cwd / "r.json"
    report.write_text("old")
    os.link(report, machine.cwd / "twin")
    machine.command("--version", "--report", "json=r.json")
    machine.command("--", "--report", "json=r.json")
    assert report.stat().st_nlink == 2


@pytest.mark.parametrize(
    "arguments", [("--framework", "torch", "--python", "./nagios"), ("explain", "pick")]
)
def test_a_value_is_not_taken_for_a_format_or_a_command(machine, arguments):
    run = machine.command(*arguments)
    assert (run.code, run.out) == (2, "")


@pytest.mark.parametrize(("value", "start"), [("json", "{"), ("nagios", "device ")])
def test_the_format_variable_reaches_the_commands_that_have_that_format(machine, value, start):
    assert machine.command("list", "-d", "cpu", env={"PREFLIGHT_FORMAT": value}).out.startswith(
        start
    )


@pytest.mark.parametrize("arguments", [["--help"], ["explain", "/dev/null"], ["fleet", "absent"]])
def test_a_command_that_needs_no_worker_starts_no_process(machine, arguments):
    events = ("subprocess.Popen", "os.fork")
    hook = f"sys.addaudithook(lambda event, _: event in {events} and os._exit(99))"
    start = f"sys.argv[1:] = {arguments}; from preflight.cli.main import main; main()"
    assert machine.python(f"import os, sys; {hook}; {start}").code in (0, 1)


def test_a_quick_run_imports_no_plumbing(machine):
    run = machine.command("-d", "cpu", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in run.err.splitlines()}
    assert "typer" in imported
    assert not imported & {"jinja2", "msgspec", "numpy", "psutil", "xopen"}


PRELOADING = """
import sys
from preflight.process import forkserver
preload = forkserver._preload
def logged(module):
    preload(module)
    with open("imported", "a") as log:
        print(module, module in sys.modules, file=log)
forkserver._preload = logged
sys.argv[1:] = ["-d", "cpu", "--only", "init"]
from preflight.cli.main import main
main()
"""


def test_the_fork_server_imports_ahead_only_the_selected_back_end_and_the_checks(machine):
    assert machine.python(PRELOADING).code == 0
    assert (machine.cwd / "imported").read_text().splitlines()[:3] == [
        "preflight.worker.service True",
        "preflight.backends.cpu.backend True",
        "preflight.worker.preload True",
    ]


@pytest.mark.parametrize("command", ["history", "pick", "completion"])
def test_a_missing_argument_is_named(machine, command):
    run = machine.command(command)
    assert (run.code, f"is missing; see preflight {command} --help" in run.err) == (2, True), run


def test_a_file_name_need_not_be_valid_text(machine):
    name = os.fsdecode(b"\xff.json")
    assert machine.command(*CPU, "--report", f"json={name}").code == 0
    assert json.loads((machine.cwd / name).read_text())["verdict"] == "healthy"


def test_help_is_a_command_too(machine):
    assert machine.command("help", "run").out.startswith("Usage: preflight run")


def test_a_need_that_can_never_fit_says_so(machine):
    assert "This device is too small" in machine.run("-d", "cpu", "--min-free", "900TiB").words
