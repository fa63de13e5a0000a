"""The pytest plug-in, in a pytest of its own."""

from xml.etree import ElementTree

import pytest

from tests.fakes.machine import GIB

pytestmark = pytest.mark.thorough

INI = "[pytest]\npreflight_options =\n    only = init,free-memory\n"
CASCADE = """
import os, pytest

def test_first():
    assert 1 + 1 == 3

@pytest.mark.parametrize("turn", range(30))
def test_device(turn):
    if {breaks}:
        with open(os.environ["STANDIN_DIR"] + "/settings", "a") as settings:
            print("cuda.wrong=pf_add", file=settings)
    raise RuntimeError({message!r})
"""


def pytest_in(machine, *arguments, tests="def test_a(): pass\ndef test_b(): pass\n", ini=""):
    (machine.cwd / "test_job.py").write_text(tests)
    (machine.cwd / "pytest.ini").write_text(INI + ini)
    line = ["-p", "no:hypothesispytest", *arguments]
    return machine.python(f"import pytest; raise SystemExit(pytest.main({line!r}))")


def probes(machine):
    return sum(call.name == "cuDevicePrimaryCtxRetain" for call in machine.calls())


def test_it_is_inert_until_asked(machine):
    tests = """
import sys
def test_loaded():
    ours = {name for name in sys.modules if name.startswith("preflight")}
    assert ours == {"preflight", "preflight.pytest_plugin"}
"""
    assert pytest_in(machine.nvidia(), tests=tests).code == 0
    assert pytest_in(machine, "--preflight", "--collect-only").code == 0
    assert machine.calls() == []


def test_it_probes_once_under_xdist(machine):
    run = pytest_in(machine.nvidia(), "--preflight", "-n", "2")
    assert run.code == 0, run
    assert probes(machine) == 1, run
    assert "2 passed" in run.out, run


@pytest.mark.parametrize(
    ("settings", "arguments", "ini", "code", "words"),
    [
        ({"wrong": "pf_add"}, ["--preflight", "-n", "2"], "", 75, "FAIL cuda:0, init"),
        ({"hidden": 70 * GIB}, [], "preflight = true\n", 73, "device-occupied"),
        ({}, ["--preflight-device", "cuda:4"], "", 74, "no-device"),
        ({}, ["--preflight"], "    min_fre = 1G\n", 72, "did you mean min-free?"),
    ],
)
def test_it_stops_with_seventy_plus_the_code(machine, settings, arguments, ini, code, words):
    run = pytest_in(machine.nvidia(**settings), *arguments, "--junitxml=out.xml", ini=ini)
    assert run.code == code, run
    assert words in run.out + run.err, run
    assert "passed" not in run.out, run
    assert code == 72 or ElementTree.parse(machine.cwd / "out.xml").find(".//failure") is not None


@pytest.mark.parametrize(
    ("message", "breaks", "more", "code", "words"),
    [
        (
            "CUDA error: an illegal memory access was encountered",
            False,
            (),
            1,
            "this process can no longer use it",
        ),
        ("CUDA error: unspecified launch failure", True, ("-n", "1"), 75, "host is broken"),
        ("CURAND_STATUS_PREEXISTING_FAILURE", False, (), 1, "this process can no longer use it"),
    ],
)
def test_a_recheck_says_what_is_broken_and_stops(machine, message, breaks, more, code, words):
    tests = CASCADE.format(message=message, breaks=breaks)
    run = pytest_in(machine.nvidia(), "--preflight-recheck", *more, tests=tests)
    assert run.code == code, run
    assert words in run.out, run
    assert "2 failed" in run.out, run
    assert probes(machine) == 2


def test_an_error_that_does_not_stick_stops_nothing(machine):
    tests = CASCADE.format(message="CUDA out of memory.", breaks=False)
    run = pytest_in(machine.nvidia(), "--preflight-recheck", "--tb=no", tests=tests)
    assert run.code == 1, run
    assert "31 failed" in run.out, run
    assert probes(machine) == 2, run


def test_a_recheck_keeps_to_the_gates_checks_and_to_real_errors(machine):
    tests = """
def test_compares():
    message = "CUDA error: an illegal memory access was encountered"
    assert message == "other"
def test_runs_out():
    raise RuntimeError("CUDA out of memory.")
def test_last(): pass
"""
    run = pytest_in(machine.nvidia(uncorrected=1), "--preflight-recheck", tests=tests)
    assert run.code == 1, run
    assert "2 failed, 1 passed" in run.out, run
    assert probes(machine) == 2, run


def test_a_repeated_option_adds_up(machine):
    run = pytest_in(machine.nvidia(wrong="pf_add"), "--preflight", ini="    only = thermal\n")
    assert run.code == 75


def test_variables_come_after_flags_and_the_ini_file(machine):
    machine.nvidia(2).set("cuda:0", wrong="pf_add")
    machine.env.update(PREFLIGHT_DEVICE="cuda:1", PREFLIGHT_ONLY="nonsense", PREFLIGHT_STRICT="1")
    assert pytest_in(machine, "--preflight").code == 0
    assert pytest_in(machine, "--preflight-device", "cuda:0").code == 75
    assert pytest_in(machine, "--preflight", ini="preflight_device = cuda:0").code == 75
    machine.env["PREFLIGHT_EXPECT"] = "2"
    assert pytest_in(machine, "--preflight").code == 74
