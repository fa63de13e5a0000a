"""The pytest plug-in on a shared runner: devices for each worker, and the marker."""

import json
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.fakes.machine import GIB
from tests.support import until

pytestmark = pytest.mark.thorough

INI = "[pytest]\nmarkers = gpu\npreflight_options =\n    only = init,free-memory\n"
CONFTEST = "import os\nos.environ['AT_IMPORT'] = os.environ.get('CUDA_VISIBLE_DEVICES', 'unset')\n"
# Each test notes its devices. It then waits until as many processes as TOGETHER have done that.
NOTES = """
import json, os, pathlib, time, pytest

@pytest.mark.parametrize("turn", range(6))
def test_device(preflight_devices, turn):
    seen = [os.environ["AT_IMPORT"], [[d.id, d.uuid] for d in preflight_devices]]
    pathlib.Path(f"{os.getpid()}.new").write_text(json.dumps(seen))
    os.replace(f"{os.getpid()}.new", f"{os.getpid()}.seen")
    while len(list(pathlib.Path().glob("*.seen"))) < int(os.environ.get("TOGETHER", 0)):
        time.sleep(0.05)
"""
MARKED = """
import pytest
@pytest.mark.gpu
def test_gpu(): pass
def test_cpu(): pass
"""
WORKERS = pytest.mark.parametrize("workers", [(), ("-n", "2")], ids=["alone", "xdist"])


def start(machine, *arguments, tests=NOTES, ini="", **env):
    files = {"test_job.py": tests, "pytest.ini": INI + ini, "conftest.py": CONFTEST}
    for name, content in files.items():
        if not (path := machine.cwd / name).exists() or path.read_text() != content:
            path.write_text(content)
    line = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(line, cwd=machine.cwd, env=machine.environment(**env), **pipes)


def end(process):
    try:
        out = process.communicate(timeout=200)[0]
    finally:
        process.kill()
    assert "Traceback" not in out, out
    return process.returncode, out


def seen(machine):
    return [json.loads(path.read_text()) for path in machine.cwd.glob("*.seen")]


def uuid_of(machine, index):
    return f"GPU-{machine.get(f'cuda:{index}', 'uuid')}"


def jobs(machine):
    return json.loads(machine.command("list", "--format", "json").out)


def test_two_runs_of_three_workers_share_eight_devices_of_which_one_is_faulty(machine):
    machine.nvidia(8).set("cuda:2", wrong="pf_add")
    line = ("-n", "3", "--preflight-reserve", "1")
    runs = [start(machine, *line, ini="    wait = 3m\n", TOGETHER="6") for _ in range(2)]
    results = list(map(end, runs))
    assert [code for code, _ in results] == [0, 0], results
    assert any("FAIL cuda:2, init" in out for _, out in results)
    indices = [int(variable) for variable, _ in seen(machine)]
    assert len(set(indices)) == len(indices) == 6
    assert 2 not in indices
    for variable, devices in seen(machine):
        assert devices == [["cuda:0", uuid_of(machine, variable)]]


def test_two_runs_that_each_need_most_devices_take_turns(machine):
    line = ("-n", "3", "--preflight-reserve", "2")
    machine.nvidia(8)
    first = start(machine, *line, ini="    wait = 3m\n", TOGETHER="4")
    until(lambda: len(seen(machine)) == 3, 150)
    second = start(machine, *line, ini="    wait = 3m\n")
    [waiter] = until(lambda: jobs(machine)["waiting"], 150)
    [holder] = jobs(machine)["reserved"]
    assert (waiter["pid"], waiter["count"], waiter["command"]) == (second.pid, 6, "pytest")
    assert (holder["pid"], len(holder["devices"])) == (first.pid, 6)
    (machine.cwd / "0.seen").write_text("[]")
    assert end(first)[0] == 0
    code, out = end(second)
    assert code == 0, out
    assert f"reserved by pid {first.pid}" in out


@pytest.mark.parametrize("more", [(), ("-n", "auto", "--pdb")])
def test_a_single_process_gets_its_variable_before_conftest_and_avoids_a_busy_device(machine, more):
    machine.nvidia(3).set("cuda:0", hidden=70 * GIB)
    code, out = end(start(machine, *more, ini="preflight_reserve = 2\n"))
    assert code == 0, out
    devices = [["cuda:0", uuid_of(machine, 1)], ["cuda:1", uuid_of(machine, 2)]]
    assert seen(machine) == [["1,2", devices]]


def test_too_few_devices_are_reported_at_once(machine):
    line = ("-n", "3", "--preflight-reserve", "1")
    code, out = end(start(machine.nvidia(2), *line, ini="    wait = 9h\n"))
    assert code == 74, out
    assert "3 needed (3 workers need 1 device each)" in out
    assert "cuDevicePrimaryCtxRetain" not in machine.called()


@pytest.mark.parametrize(
    ("arguments", "ini", "words"),
    [
        (("--preflight-reserve", "two"), "", "--preflight-reserve"),
        ((), "preflight_marker = gpu or npu\n", "name one marker"),
        (("--preflight-reserve=1", "-d", "--tx=ssh=nowhere.invalid"), "", "workers on this host"),
    ],
)
def test_a_wrong_setting_gets_one_line(machine, arguments, ini, words):
    code, out = end(start(machine.nvidia(), *arguments, ini=ini))
    assert code == 72, out
    assert words in out


@WORKERS
@pytest.mark.parametrize("reserve", ["", "preflight_reserve = 1\n"], ids=["check", "reserve"])
def test_only_a_marked_test_needs_a_device(machine, workers, reserve):
    def result(*selection):
        ini = f"preflight_marker = gpu\n{reserve}"
        line = (*workers, *selection, "--junitxml=out.xml")
        code, out = end(start(machine, *line, tests=MARKED, ini=ini))
        return code, "passed" in out.splitlines()[-1]

    machine.nvidia(2, compute_mode=2)
    assert result("-m", "not gpu") == (0, True)
    assert result("--no-preflight") == (0, True)
    assert machine.calls() == []
    assert result("-k", "cpu") == (0, True)
    assert bool(machine.calls()) == bool(reserve)
    assert result() == (74, False)
    assert ElementTree.parse(machine.cwd / "out.xml").find(".//failure") is not None
    machine.set("cuda", compute_mode=0)
    assert result() == (0, True)


def test_a_run_without_a_marked_test_gives_its_devices_back(machine):
    tests = """
import json, subprocess, sys
def test_cpu():
    line = [sys.executable, "-m", "preflight", "list", "--format=json"]
    assert json.loads(subprocess.check_output(line))["reserved"] == []
"""
    ini = "preflight_marker = gpu\npreflight_reserve = 1\n"
    code, out = end(start(machine.nvidia(), tests=tests, ini=ini))
    assert code == 0, out


def test_memory_that_a_worker_took_at_import_is_the_jobs_own(machine):
    tests = f"""
import os
with open(os.environ["STANDIN_DIR"] + "/settings", "a") as settings:
    print("cuda.holders=%d {70 * GIB}" % os.getpid(), file=settings)
{MARKED}"""
    code, out = end(start(machine.nvidia(), "-n1", tests=tests, ini="preflight_marker = gpu\n"))
    assert code == 0, out


@WORKERS
def test_a_failed_test_names_its_card(machine, workers):
    tests = "import os\ndef test_a(): assert os.environ['AT_IMPORT'] == 'other'\n"
    machine.nvidia(3).set("cuda:0", hidden=70 * GIB)
    code, out = end(start(machine, *workers, "--preflight-reserve=1", "--junitxml=o", tests=tests))
    failure = ElementTree.parse(machine.cwd / "o").find(".//failure")
    [index] = (index for index in range(3) if f"assert '{index}' ==" in failure.text)
    assert code == 1
    for words in (out, failure.text):
        assert f"It ran on cuda:{index} of " in words
        assert uuid_of(machine, index) in words


def test_the_worker_that_replaces_a_crashed_one_gets_its_devices(machine):
    tests = "import os\ndef test_crash(): os.kill(os.getpid(), 9)\n" + NOTES
    code, out = end(start(machine.nvidia(2), "-n2", "--preflight-reserve=1", tests=tests))
    assert code == 1, out
    assert "It ran on cuda:" in out
    variables = [variable for variable, _ in seen(machine)]
    assert len(set(variables)) == len(variables)
    assert set(variables) <= {"0", "1"}
    assert "6 passed" in out


@WORKERS
def test_a_recheck_looks_only_at_the_devices_of_its_process(machine, workers):
    tests = """
import os
def test_a():
    with open(os.environ["STANDIN_DIR"] + "/settings", "a") as settings:
        print("cuda.%s.wrong=pf_add" % os.environ["AT_IMPORT"], file=settings)
    raise RuntimeError("CUDA error: unspecified launch failure")
"""
    ini = "    expect = 2\npreflight_device = cuda:2,3\npreflight_reserve = 1\n"
    code, out = end(start(machine.nvidia(4), *workers, "--preflight-recheck", tests=tests, ini=ini))
    assert code == 75, out
    assert "1 of 1 device cannot be used" in out


@WORKERS
def test_the_fixture_without_a_reservation(machine, workers):
    assert end(start(machine.nvidia(2), *workers, "--preflight"))[0] == 0
    devices = [[f"cuda:{index}", uuid_of(machine, index)] for index in range(2)]
    assert seen(machine)[0] == ["unset", devices]
    code, out = end(start(machine, *workers))
    assert code == 1
    assert "preflight has checked no device" in out


def test_the_fixture_fails_if_every_device_was_skipped(machine, holder):
    machine.nvidia(holders=[holder, 1 << 30])
    code, out = end(start(machine, "--preflight", ini="    on_busy = skip\n"))
    assert code == 1
    assert "all of them are busy" in out


def test_the_fixture_counts_like_the_marker(machine):
    code, out = end(start(machine.nvidia(), "-m", "not gpu", ini="preflight_marker = gpu\n"))
    assert code == 0, out


def test_an_interrupt_ends_the_wait(machine):
    run = start(machine.nvidia(hidden=70 * GIB), "--preflight-reserve=1", ini="    wait = 9h\n")
    assert "waiting: cuda:0 in use" in run.stdout.readline()
    run.send_signal(signal.SIGINT)
    assert end(run)[0] == pytest.ExitCode.INTERRUPTED
