"""`preflight pick`, as a shell uses it."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.fakes.build import ROOT
from tests.fakes.machine import GIB
from tests.support import ADD, until

VARIABLE = {"cuda": "CUDA_VISIBLE_DEVICES", "ascend": "ASCEND_RT_VISIBLE_DEVICES"}


def evaluated(machine, vendor, *arguments, **more):
    shell = ("sh", "-c", f'eval "$("$@")"; echo "$? ${VARIABLE[vendor]}"', "-")
    return machine.command("pick", *arguments, "--only", "init,free-memory", through=shell, **more)


@pytest.mark.thorough
def test_it_passes_over_bad_and_shared_cards(machine, vendor, holder):
    machine.add(vendor, 5).set(f"{vendor}:0", wrong=ADD[vendor])
    machine.set(f"{vendor}:1", holders=[holder, GIB])
    run = evaluated(machine, vendor, 2)
    assert (run.out) == ("0 2,3\n")
    assert "wrong-result" in run.err
    assert evaluated(machine, vendor, 4).out == "0 1,2,3,4\n"
    assert evaluated(machine, vendor, 5).out == "5 \n"


@pytest.mark.parametrize(
    ("vendor", "before", "after"),
    [("cuda", "5,3,1", "5,1"), ("cuda", "{5},{3},{1}", "{5},{1}"), ("ascend", "1,3,5", "1,5")],
)
def test_it_composes_with_the_variable_that_is_set(machine, vendor, before, after):
    machine.add(vendor, 6).set(f"{vendor}:3", wrong=ADD[vendor])
    uuids = [f"GPU-{machine.get(f'{vendor}:{index}', 'uuid')}" for index in range(6)]
    run = evaluated(machine, vendor, 2, env={VARIABLE[vendor]: before.format(*uuids)})
    assert run.out == f"0 {after.format(*uuids)}\n"


def test_a_card_that_dropped_out_does_not_stop_it(machine):
    run = evaluated(
        machine.nvidia(3).set("cuda:0", dropped=15), "cuda", 2, "--only", "lost-devices"
    )
    assert (run.out) == ("0 0,1\n")
    assert "device-lost" in run.err


@pytest.mark.parametrize(
    ("arguments", "code"),
    [((2,), 4), ((0,), 2), ((), 2), ((1, "--typo"), 2), ((1, "-d", "cpu"), 2)],
)
def test_every_failure_fails_the_eval(machine, arguments, code):
    assert evaluated(machine.nvidia(), "cuda", *arguments).out == f"{code} \n"


def test_an_unfit_host_gets_no_device(machine):
    run = machine.nvidia().command("pick", 1, "--min-shm", "900T", "--level", "passive")
    assert (run.code, run.out) == (4, "(exit 4)\n")


def test_it_refuses_to_choose_without_looking(machine):
    run = machine.nvidia().command("pick", 1, "--only", "workdir,disk")
    assert (run.code, run.out) == (2, "(exit 2)\n")


def test_quiet_hides_a_busy_card_but_not_a_faulty_one(machine):
    arguments = ("pick", 1, "-q", "--only", "init,free-memory")
    machine.nvidia(2).set("cuda:0", holders=[1, 70 * GIB])
    assert machine.command(*arguments).err == ""
    run = machine.set("cuda:0", holders=[], wrong="pf_add").command(*arguments)
    assert (run.code, run.out) == (0, "export CUDA_VISIBLE_DEVICES=1\n")
    assert "wrong-result" in run.err


def test_the_documented_form_stops_if_pick_is_killed(machine):
    form = 'devices=$(preflight pick 2) && eval "$devices" || exit'
    for page in ("docs/guides/shared-runner.md", "docs/reference/reservations.md"):
        assert form in (ROOT / page).read_text()
    script = form.replace("preflight pick 2", '"$@"') + '; echo "went on $CUDA_VISIBLE_DEVICES"'
    arguments, shell = ("pick", 2, "--only", "init"), ("sh", "-c", script, "-")
    assert machine.nvidia(2).command(*arguments, through=shell).out == "went on 0,1\n"
    (machine.folder / "calls").unlink()
    with machine.set("cuda", on={"cuInit": "hang"}).start(*arguments, through=shell) as process:
        until(lambda: "cuInit" in machine.called())
        [pick] = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.kill(int(pick), signal.SIGKILL)
        out, _ = process.communicate()
    assert (process.returncode, out) == (137, "")


def test_a_later_preflight_in_the_same_shell_finds_the_picked_devices(machine):
    env = {"PREFLIGHT_DEVICE": "cuda:2,3", "PREFLIGHT_EXPECT": "2", "PREFLIGHT_ONLY": "init"}
    shell = ("sh", "-c", 'eval "$("$1" pick 1)" && "$1"', "-")
    run = machine.nvidia(4).command(through=shell, env=env)
    assert run.code == 0, run
    assert "1 device passed" in run.out


@pytest.mark.parametrize(
    ("arguments", "variable", "annotated"),
    [(("--format", "github"), "", True), ((), "github", False), ((), "json", False)],
)
def test_no_format_reaches_the_shell(machine, arguments, variable, annotated):
    machine.nvidia(2).set("cuda:0", wrong="pf_add")
    run = evaluated(machine, "cuda", 1, *arguments, env={"PREFLIGHT_FORMAT": variable})
    assert run.out == "0 1\n"
    assert run.err.startswith("device ")
    assert ("\n::warning title=" in run.err) == annotated


@pytest.mark.parametrize(
    ("arguments", "code"), [("pick 1", 4), ("run --count 1 -- touch started", 74)]
)
def test_a_stub_library_stops_a_job_that_asks_for_one_device(machine, arguments, code):
    stubs = machine.folder / "stubs"
    stubs.mkdir()
    shutil.copy(machine.libraries / "cuda/libcuda.so.1", stubs)
    machine.nvidia(2).path.insert(0, stubs)
    run = machine.command(*arguments.split())
    assert run.code == code, run
    assert "FAIL host, stub-library" in run.err
    assert "HEALTHY" not in run.err
    assert not (machine.cwd / "started").exists()
