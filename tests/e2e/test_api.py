"""The Python API: a guest in its caller's process."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import preflight
from tests.support import CORE


def test_the_cpu_passes_every_core_check():
    report = preflight.check("cpu", seed=5)
    (device,) = report.devices
    assert report.ok
    assert report.verdict == "healthy"
    assert report.exit_code == 0
    assert report.seed == 5
    assert [check.name for check in device.checks if check.status == "pass"] == CORE
    assert "HEALTHY" in str(report)
    assert json.loads(json.dumps(report.to_dict())) == report.to_dict()
    report.raise_for_status()


def test_a_failed_report_is_false_and_raises():
    report = preflight.check("cpu", min_free="100%")
    assert not report
    with pytest.raises(preflight.PreflightError, match="device-occupied") as raised:
        report.raise_for_status()
    assert pickle.loads(pickle.dumps(raised.value)).report == report


@pytest.mark.parametrize(
    "arguments",
    [
        {"device": None},
        {"min_free": -1},
        {"only": []},
        {"timeout": 0},
        {"strict": "maybe"},
        {"skip": 3},
    ],
)
def test_a_bad_argument_is_a_value_error(arguments):
    with pytest.raises(ValueError, match="cannot use"):
        preflight.check(**arguments)


def test_python_ignores_the_commands_variables(monkeypatch):
    monkeypatch.setenv("PREFLIGHT_MIN_FREE", "100%")
    assert preflight.check("cpu", only=["init", "free-memory"]).ok


def test_it_works_from_threads():
    with ThreadPoolExecutor(3) as pool:
        reports = list(pool.map(lambda seed: preflight.check("cpu", seed=seed), range(3)))
    assert [(report.ok, report.seed) for report in reports] == [(True, 0), (True, 1), (True, 2)]


def test_the_caller_is_left_alone(machine):
    script = """
import os, signal, sys, threading
import preflight

def state():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return dict(os.environ), handlers, os.listdir("/proc/self/fd"), threading.active_count()

before = state()
report = preflight.check(only="init")
assert report.ok and len(report.devices) == 4, report
assert state() == before
assert not {"numpy", "pynvml", "_cffi_backend", "typer"} & set(sys.modules)
loaded = open("/proc/self/maps").read()
assert not any(name in loaded for name in ("libcuda", "libascendcl", "libnvidia-ml"))
"""
    run = machine.nvidia(2, on={"cuInit": "chatter"}).ascend(2, sourced=False).python(script)
    assert (run.code, run.out, run.err) == (0, "", "")


def test_a_bug_in_a_check_is_an_error_and_the_rest_go_on(machine):
    machine.file("/proc/meminfo", "MemAvailable: nonsense\n")
    run = machine.run("-d", "cpu")
    assert (run.code, {cause for *_, cause in run.failures}) == (1, {"internal"})
    assert run.check("free-memory", "cpu:0")["status"] == "error"
    assert run.check("malloc", "cpu:0")["status"] == "pass"
