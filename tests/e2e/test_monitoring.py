"""Cron, monitors and CI runners, through the command."""

import os
from xml.etree import ElementTree

import pytest

from tests.fakes.machine import GIB
from tests.support import need, until

pytestmark = pytest.mark.thorough

INIT = ("--only", "init,free-memory,thermal")


@pytest.mark.parametrize(
    ("settings", "more", "nagios", "detector"),
    [
        ({}, (), 0, 0),
        ({"celsius": 95}, (), 1, 0),
        ({"hidden": 70 * GIB}, ("--on-busy", "skip"), 0, 0),
        ({"hidden": 70 * GIB}, (), 1, 2),
        ({"on": {"cuInit": "error 803"}}, (), 2, 1),
        ({"wrong": "pf_add"}, (), 2, 1),
        ({"on": {"cuCtxSynchronize": "error 1"}}, (), 3, 2),
        ({}, ("--wait", "soon"), 3, 2),
        ({}, ("--report", "json=/dev/full"), 3, 2),
    ],
)
def test_each_monitor_gets_its_own_exit_code(machine, settings, more, nagios, detector):
    machine.nvidia(**settings)
    for name, code in (("node-problem-detector", detector), ("nagios", nagios)):
        run = machine.command("--format", name, *INIT, *more)
        assert (run.code, run.out.count("\n")) == (code, 1), run
    assert run.out.startswith(f"PREFLIGHT {('OK', 'WARNING', 'CRITICAL', 'UNKNOWN')[nagios]} - ")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("--bogus --format=NAGIOS", 3),
        ("--bogus --format json --format nagios", 3),
        ("--bogus --format nagios --format json", 2),
        ("--bogus -- --format nagios", 2),
        ("--format=nagois", 2),
    ],
)
def test_bad_usage_follows_the_format_that_the_parser_would_use(machine, arguments, code):
    run = machine.command(*arguments.split())
    assert run.code == code
    assert run.out.startswith("PREFLIGHT UNKNOWN") == (code == 3)


def test_a_broken_install_is_unknown(machine):
    (machine.folder / "typer.py").write_text("raise ImportError('gone')")
    env = {"PYTHONPATH": str(machine.folder), "PREFLIGHT_FORMAT": "node-problem-detector"}
    run = machine.command(env=env)
    assert run.code == 2
    assert "gone" in run.out


def test_quiet_prints_only_trouble(machine):
    run = machine.nvidia(on={"cuInit": "sleep 2300"}, celsius=95).command("--quiet", *INIT)
    assert (run.code, run.out, run.err) == (0, "", "")
    assert "BUSY" in machine.command("-q", "-d", "cpu", "--min-free", "100%").out


def test_the_job_summary_is_added_to(machine):
    summary = machine.cwd / "summary"
    summary.write_text("earlier")
    machine.nvidia(wrong="pf_add")
    run = machine.command("--format", "github", *INIT, env={"GITHUB_STEP_SUMMARY": str(summary)})
    assert run.code == 5
    assert "::error title=" in run.out
    assert summary.read_text().startswith("earlier\n### preflight on ")
    assert summary.read_text().count("wrong-result") == 1


@pytest.mark.parametrize(
    ("settings", "more", "failures"),
    [({"celsius": 95}, ("--strict",), 1), ({"hidden": 70 * GIB}, ("--on-busy", "skip"), 0)],
)
def test_junit_follows_the_verdict(machine, settings, more, failures):
    run = machine.nvidia(**settings).command("--format", "junit", *INIT, *more)
    assert len(ElementTree.fromstring(run.out).findall(".//failure")) == failures


def test_it_runs_with_no_environment_on_a_read_only_host(machine):
    need("unshare")
    lock = 'for m in $(cut -d" " -f2 /proc/mounts); do mount -o remount,bind,ro "$m"; done 2>&-'
    bare = ("unshare", "-rm", "sh", "-c", f'{lock}; cd /; [ ! -w /tmp ] && exec env -i "$@"', "-")
    run = machine.command("-d", "cpu", "--level", "standard", "--memory", "8M", through=bare)
    assert run.code == 0, run
    assert "Read-only file system" in run.words, run


@pytest.mark.integration
def test_a_lock_holds_against_another_user_and_dies_with_its_holder(machine):
    need("setpriv")
    if os.geteuid():
        pytest.skip("only root can become another user")
    other = ("setpriv", "--reuid=65534", "--inh-caps=+dac_override", "--ambient-caps=+dac_override")
    machine.nvidia(on={"cuCtxSynchronize": "hang times 1"})
    with machine.start(*INIT) as first:
        until(lambda: "cuCtxSynchronize" in machine.called())
        with machine.start(*INIT, through=other) as second:
            said = second.stderr.readline()
            first.kill()
            second.communicate()
    assert second.returncode == 0, said
    assert "cuda:0" in said, said


@pytest.mark.integration
def test_node_exporter_serves_the_metrics(netns, machine):
    need("prometheus-node-exporter", "curl")
    machine.nvidia(2, name='a "card" \\ \n').set("cuda:1", wrong="pf_add")
    assert machine.command(*INIT, "--report", "prometheus=preflight.prom").code == 5
    textfile = ("--collector.textfile", f"--collector.textfile.directory={machine.cwd}")
    only = ("--web.listen-address=127.0.0.1:9100", "--collector.disable-defaults")
    netns.serve("prometheus-node-exporter", *only, *textfile)
    netns.wait_for_port(9100)
    served = netns.run("curl", "-s", "http://127.0.0.1:9100/metrics").stdout.splitlines()
    assert {"node_textfile_scrape_error 0", "preflight_exit_code 5"} <= set(served)
    assert [line[-1] for line in served if line.startswith("preflight_device_exit_code")] == [
        "0",
        "5",
    ]
    assert any(line.startswith("preflight_last_run_timestamp_seconds 1") for line in served)
