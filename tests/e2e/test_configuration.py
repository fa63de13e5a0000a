"""One site's file, through every way to run preflight."""

import json
import shlex
import sys

import pytest

from tests.fakes import clock
from tests.netns import script

thorough = pytest.mark.thorough
SITE = """\
# Every GPU here is capped at 300 W.
strict = true

[limits]
"gemm.min_share_of_peak" = 0.25
"gemm.min_share_of_highest_clock" = 0.4

[[override]]
check = "rdma"
subject = "mlx5_2:1"
status = "ignore"
reason = "ticket 4711"
"""
BRIEF = 'only = ["init", "rdma", "free-memory"]\n'


def capped_site(machine):
    for index in range(5):
        machine.rdma_card(index, "1: DOWN" if index == 2 else "4: ACTIVE")
    cap = {"milliwatt_limit": 300000, "default_milliwatts": 700000, "throttle": 0x04}
    return machine.nvidia(2, speed=50, sm_mhz=990, **cap)


def write_site_file(machine, content):
    machine.file("/etc/preflight.toml", content).chmod(0o644)


@thorough
def test_a_capped_site_with_a_bad_port_passes_strict_until_something_else_breaks(machine):
    def run():
        arguments = ("--strict", "--only", "init,gemm,rdma,thermal")
        return machine.run(*arguments, through=clock.full_size())

    capped_site(machine)
    assert {check for _, check, _ in run().warnings} == {"gemm", "rdma"}
    write_site_file(machine, SITE)
    assert len(SITE.splitlines()) < 15
    passing = run()
    assert passing.code == 0, passing
    assert "Waived by /etc/preflight.toml (it was warn): ticket 4711" in passing.words
    assert "gemm.min_share_of_peak = 25%" in passing.words
    machine.rdma_card(3, "1: DOWN")
    assert run().warnings == {("host", "rdma", "network-port")}
    machine.set("cuda:1", bad_tile=[96, 208])
    assert run().failures == {("cuda:1", "gemm", "wrong-result")}


def through_fleet(machine, *arguments):
    script(machine.folder / "sinfo", "echo 'n1|p|gpu:2|idle|none'")
    run_here = 'while [ "$1" != /bin/sh ]; do shift; done; rm -f named.toml; exec "$@"'
    script(machine.folder / "srun", run_here)
    path = f"{machine.folder}:{machine.env['PATH']}"
    return machine.command("fleet", "--slurm", *arguments, env={"PATH": path})


def codes(machine, named):
    """Return the exit code of each way. The last one deletes the file before the host starts."""
    flags, keywords = (("--config", named), f"config={named!r}") if named else ((), "")
    (machine.cwd / "test_job.py").write_text("def test_a(): pass")
    in_pytest = [sys.executable, "-m", "pytest", "--preflight", "-p", "no:hypothesispytest"]
    variables = {"PREFLIGHT_CONFIG": named} if named else {}
    check = f"import preflight; raise SystemExit(preflight.check({keywords}).exit_code)"
    return {
        "command": machine.command(*flags).code,
        "run": machine.command("run", *flags, "--", "true").code % 70,
        "pytest": machine.execute(*in_pytest, **variables).code % 70,
        "check()": machine.python(check, PREFLIGHT_NO_CONFIG="1").code,
        "fleet": through_fleet(machine, *flags).code,
    }


@pytest.mark.parametrize(
    ("named", "content", "fault", "code"),
    [
        ("named.toml", SITE, {}, 0),
        pytest.param(None, SITE, {}, 0, marks=thorough),
        pytest.param("named.toml", SITE + "until = 2020-01-01", {}, 4, marks=thorough),
        pytest.param(None, SITE + "until = 2020-01-01", {}, 4, marks=thorough),
        pytest.param("named.toml", SITE, {"wrong": "pf_add"}, 5, marks=thorough),
        pytest.param(
            "named.toml",
            SITE + '[[script]]\nname = "site-a"\ncommand = ["sh", "-c", "exit 2"]',
            {},
            4,
            marks=thorough,
        ),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_one_file_gives_one_verdict_everywhere(machine, named, content, fault, code):
    capped_site(machine).set("cuda:1", **fault)
    content = BRIEF.replace("]", ', "site"]' if "[[script]]" in content else "]") + content
    if named:
        (machine.cwd / named).write_text(content)
    else:
        write_site_file(machine, content)
    found = codes(machine, named)
    assert found == dict.fromkeys(found, code)


@thorough
def test_the_replay_command_agrees_after_the_file_is_gone(machine):
    (machine.cwd / "named.toml").write_text(BRIEF + SITE)
    first = capped_site(machine).set("cuda:1", wrong="pf_add").run("--config", "named.toml")
    (machine.cwd / "named.toml").unlink()
    again = machine.run(*shlex.split(first.report["replay"])[1:])
    for key in ("exit_code", "limits", "overrides"):
        assert again.report[key] == first.report[key]
    assert again.check("rdma")["override"]["file"] == str(machine.cwd / "named.toml")


@thorough
def test_flags_are_stronger_than_variables_and_those_than_files(machine):
    write_site_file(machine, "wait = 1\nexpect = 2\nstrict = true\nmin_ports = 3")
    env = {"PREFLIGHT_WAIT": "2", "PREFLIGHT_EXPECT": "4", "PREFLIGHT_MIN_FRE": "1"}
    run = machine.command("config", "--wait", "3", "--no-strict", "--format", "json", env=env)
    found = {
        each["name"]: (each["value"], each["source"]) for each in json.loads(run.out)["options"]
    }
    assert [found[name] for name in ("wait", "expect", "strict", "min_ports", "level")] == [
        ("3", "--wait"),
        ("4", "PREFLIGHT_EXPECT"),
        (False, "--strict"),
        (3, "/etc/preflight.toml"),
        ("quick", "default"),
    ]
    assert (run.code, run.err.count("\n")) == (0, 1)
    assert "did you mean PREFLIGHT_MIN_FREE?" in run.err


@thorough
def test_a_bad_file_gives_exit_2_unless_it_is_not_read(machine):
    (machine.cwd / "pyproject.toml").write_text('[tool.preflight]\nskip = "init"')
    arguments = ("-d", "cpu", "--only", "init")
    run = machine.command(*arguments)
    assert (run.code, run.err.count("\n")) == (2, 1)
    assert f"{machine.cwd}/pyproject.toml: skip: a project's file is not trusted" in run.err
    assert machine.command(*arguments, "--no-project-config").code == 0
    assert machine.command(*arguments, "--no-config", env={"PREFLIGHT_CONFIG": "absent"}).code == 0


@thorough
def test_a_job_with_some_of_the_devices_does_not_expect_all(machine):
    write_site_file(machine.nvidia(2), 'expect = 2\nonly = "init"')
    inside = (sys.executable, "-m", "preflight")
    assert machine.command("run", "--count", "1", "--", *inside).code == 0


def test_with_no_file_no_toml_parser_is_imported(machine):
    (machine.cwd / "pyproject.toml").write_text('[project]\ndependencies = ["device-preflight"]')
    run = machine.python(
        "import sys, preflight; preflight.check('cpu', only='init')\n"
        "print([name for name in sys.modules if 'toml' in name or 'msgspec' in name])"
    )
    assert run.out == "[]\n", run
