"""Readings from real machines, replayed through the installed command and the real pynvml."""

import pytest

from tests.fakes.build import VENDOR
from tests.fakes.machine import MIB
from tests.recordings import store
from tests.support import BRIEF, need

# The default suite replays the machines that are hardest to judge.
HARDEST = ("8x-h100", "8x-h100-power-brake", "a10g-aws", "h100-mig", "ascend-310p")
EVERY = [
    pytest.param(name, marks=() if name in HARDEST else pytest.mark.thorough)
    for name in store.names()
]
OLD_PYNVML = ["pynvml-oldest", "pynvml-12.560"]


def assert_right_verdict(machine, name, *options, **more):
    recording = store.load(name)
    may_warn = recording.get("may_warn")
    is_quiet = recording["verdict"] == "healthy" and not recording["in_use"] and not may_warn
    options = recording.get("arguments", options)  # a bundle has those of its own run
    run = store.replay(machine, recording).run(*options, *["--strict"] * is_quiet, **more)
    assert run.report["verdict"] == recording["verdict"], run
    assert len(run.verdicts) == len(recording["cards"]), run
    expected_causes = {"device-occupied"} if recording["in_use"] else set()
    assert {cause for _, check, cause in run.warnings if check != may_warn} <= expected_causes, run
    return run


@pytest.mark.parametrize("name", EVERY)
def test_a_recorded_machine_gets_its_verdict(machine, name):
    assert_right_verdict(machine, name, *BRIEF)


@pytest.mark.thorough
@pytest.mark.parametrize("name", store.names())
def test_an_idle_machine_is_probed_under_on_busy_skip(machine, name):
    recording = store.load(name)
    run = store.replay(machine, recording).run("--on-busy", "skip", "--only", "init,free-memory")
    assert all(device["probed"] for device in run.report["devices"]) != recording["in_use"], run


@pytest.mark.thorough
@pytest.mark.parametrize("release", OLD_PYNVML)
@pytest.mark.parametrize("name", [n for n in store.names() if not n.startswith("ascend")])
def test_an_older_pynvml_gives_the_same_verdict(machine, name, release):
    need(VENDOR / release)
    env = {"PYTHONPATH": str(VENDOR / release)}
    assert_right_verdict(machine, name, "--level", "passive", env=env)


@pytest.mark.parametrize("release", OLD_PYNVML)
def test_an_older_pynvml_reads_the_fabric_and_every_process(machine, release):
    need(VENDOR / release)
    machine.nvidia(2, driver="535.161.08").set("cuda:0", fabric=2)
    machine.set("cuda:1", holders=[4000001, 300 * MIB, 4000002, 200 * MIB, 4000003, 100 * MIB])
    run = machine.run("--level", "passive", env={"PYTHONPATH": str(VENDOR / release)})
    assert run.failures == {("cuda:0", "fabric", "fabric-not-ready")}
    holders = run.check("free-memory", "cuda:1")["data"]["holders"]
    assert [holder["pid"] for holder in holders] == [4000001, 4000002, 4000003]
