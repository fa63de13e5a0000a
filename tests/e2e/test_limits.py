"""Low resource limits, and applications that have no Python to start."""

import json
import os
import resource
import sys

import pytest

from tests.fakes.machine import GIB, MIB
from tests.netns import script
from tests.support import ALLOCATE, need

ONE_PROBE = ("-d", "cuda", "--only", "init")


def under(kind, limit):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (limit, limit))}


def test_many_devices_take_turns_under_a_low_limit_on_files(machine):
    run = machine.nvidia(12).run(*ONE_PROBE, **under(resource.RLIMIT_NOFILE, 40))
    assert list(run.verdicts.values()) == ["healthy"] * 12


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("kind", "limits", "name"),
    [
        (resource.RLIMIT_NOFILE, range(5, 26, 2), "ulimit -n"),
        (
            resource.RLIMIT_AS,
            [size * MIB for size in (40, 60, 90, 130, 180, 260, 400)],
            "ulimit -v",
        ),
    ],
)
def test_a_run_passes_or_names_the_limit(machine, kind, limits, name):
    machine.nvidia(2)
    runs = {each: machine.command("-d", "cuda", **under(kind, each)) for each in limits}
    named = {each: name in run.words + run.err for each, run in runs.items() if run.code}
    assert named
    assert {each: runs[each] for each in named if runs[each].code != 4 or not named[each]} == {}


@pytest.mark.thorough
@pytest.mark.skipif(os.geteuid() != 0, reason="it needs a user that has no other process")
def test_a_run_passes_or_names_the_limit_on_processes(machine):
    need("setpriv")
    rights = ("--inh-caps=+dac_override", "--ambient-caps=+dac_override")
    user = ("setpriv", "--reuid=54321", *rights)
    machine.nvidia(4)
    for limit in (1, 2, 3, 4, 6, 30):
        run = machine.command(*ONE_PROBE, through=user, **under(resource.RLIMIT_NPROC, limit))
        assert run.code == 0 or (run.code, "ulimit -u" in run.words) == (4, True), run
        assert limit > 2 or run.code, run
    assert run.code == 0, run


def test_a_refused_allocation_on_an_empty_device_is_the_limits_fault(machine):
    machine.nvidia(on={ALLOCATE["cuda"]: "error 2"})
    run = machine.run(*ONE_PROBE, **under(resource.RLIMIT_AS, 8 * GIB))
    assert run.failures == {("cuda:0", "init", "resource-limit")}
    assert "(ulimit -v) is 8 GiB" in run.words
    machine.set("cuda", holders=[1, 79 * GIB])
    run = machine.run(*ONE_PROBE, **under(resource.RLIMIT_AS, 8 * GIB))
    assert run.failures == {("cuda:0", "init", "out-of-memory")}


CHECK = "import json, preflight; print(json.dumps(preflight.check('cpu').to_dict()))"


@pytest.mark.parametrize("change", ["frozen = True", "executable = None", "executable = ''"])
def test_with_no_interpreter_it_refuses_clearly(machine, change):
    report = json.loads(machine.python(f"import sys; sys.{change}; {CHECK}").out)
    assert report["exit_code"] == 1
    assert [check["cause"] for check in report["checks"]] == ["no-interpreter"]


def test_an_application_that_does_not_say_it_is_frozen_is_started_only_once(machine):
    app, starts = machine.folder / "app", machine.folder / "starts"
    code = f"import sys; sys.executable = '{app}'; {CHECK}"
    script(app, f'echo >> {starts}; [ $(wc -l < {starts}) -lt 5 ] && {sys.executable} -c "{code}"')
    assert json.loads(machine.python(code).out)["exit_code"] == 1
    assert starts.read_text() == "\n"


def test_a_device_that_may_be_full_is_busy_under_any_limit(machine):
    machine.nvidia(nvml=None, on={"cuDevicePrimaryCtxRetain": "error 2"})
    assert machine.run(*ONE_PROBE, **under(resource.RLIMIT_AS, 2000 * GIB)).code == 3
