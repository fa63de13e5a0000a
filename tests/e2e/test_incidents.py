"""Healthy machines, and the four incidents that preflight was made for."""

import pytest

from tests.fakes.machine import GIB, MIB
from tests.support import CORE

DELETE_WORKDIR = ("sh", "-c", 'rmdir "$PWD"; exec "$@"', "sh")


@pytest.mark.thorough
def test_eight_healthy_devices_pass_and_leave_nothing(machine, vendor):
    run = machine.add(vendor, 8).run("--device", "all", "--expect", 8, "--strict")
    assert run.code == 0, run
    assert run.verdicts == {f"{vendor}:{i}": "healthy" for i in range(8)}
    for device in run.report["devices"]:
        assert device["probed"]
        assert {run.check(name, device["id"])["status"] for name in CORE} == {"pass"}
    assert "leak" not in machine.called()
    assert machine.survivors() == []
    assert [*machine.cwd.iterdir(), *(machine.folder / "tmp").iterdir()] == []


def test_cann_8_1_layout(machine):
    run = machine.ascend(cann="8.1").run("--device", "npu", "--strict")
    assert run.code == 0, run
    assert run.check("discover-ascend")["data"]["version"] == "8.1.RC1"
    assert run.check("rng-normal", "ascend:0")["data"]["library"].endswith("libopapi.so")


def test_occupied_card(machine, holder):
    machine.ascend(4).set("ascend:3", holders=[holder, 32 * GIB - 2900 * MIB - 1529 * MIB])
    run = machine.run("--device", "ascend:0,3")
    assert (run.code, run.failures) == (3, {("ascend:3", "free-memory", "device-occupied")})
    assert "1.5 of 32 GiB free; 50% is needed" in run.words
    assert f"Stop pid {holder}" in run.words
    (named,) = run.check("free-memory", "ascend:3")["data"]["holders"]
    assert (named["pid"], named["command"]) == (holder, "sleep")
    assert named["user"]
    assert 0 <= named["age_seconds"] < 600
    assert not run.device("ascend:3")["probed"]
    assert "aclrtSetDevice" not in machine.called("ascend:3")


@pytest.mark.parametrize("call", ["curandCreateGenerator", "curandGenerateUniform"])
def test_curand_cascade(machine, call):
    run = machine.nvidia(on={call: "error 102"}).run("--device", "cuda")
    assert (run.code, run.failures) == (3, {("cuda:0", "rng-uniform", "out-of-memory")})
    assert f"{call} returned 102 (CURAND_STATUS_ALLOCATION_FAILED)" in run.words
    assert "of 79.6 GiB free" in run.words
    assert "returned 202" not in run.words
    for later in ("rng-normal", "fused-reduce"):
        assert run.check(later, "cuda:0")["status"] == "skip"
        assert "rng-uniform" in run.check(later, "cuda:0")["summary"]


def test_fused_reduce_wrong_on_some_runs(machine):
    machine.nvidia(wrong="pf_gelu_sum", wrong_size=47, wrong_from=8, wrong_every=2)
    run = machine.run("--device", "cuda")
    assert (run.code, run.failures) == (5, {("cuda:0", "fused-reduce", "wrong-result")})
    assert "(44,1,47,1) in float32: 39 of 47 values wrong, first at [0, 0, 8, 0]" in run.words
    assert "Fused only: fused was wrong in 2 of 5 runs, unfused right in all 5 runs" in run.words
    data = run.check("fused-reduce", "cuda:0")["data"]
    assert data["observed"] == pytest.approx(1.5 * data["expected"] + 1, rel=1e-4)


@pytest.mark.thorough
def test_fused_reduce_wrong_in_the_sum_that_both_paths_use(machine):
    machine.ascend(wrong="aclnnReduceSum", wrong_size=47, wrong_from=8, wrong_every=2)
    run = machine.run("--device", "ascend")
    assert (run.code, run.failures) == (5, {("ascend:0", "fused-reduce", "wrong-result")})
    assert "39 of 47 values wrong" in run.words
    assert "Unfused too" in run.words


def test_deleted_workdir(machine):
    run = machine.ascend(2).run("--device", "ascend", through=DELETE_WORKDIR)
    assert run.code == 4
    assert run.failures == {
        ("host", "workdir", "workdir-missing"),
        ("host", "discover-ascend", "workdir-missing"),
    }
    assert "aclInit returned 500000" in run.words


def test_deleted_workdir_is_diagnosed_though_a_report_cannot_go_there(machine):
    run = machine.run("-d", "cpu", "--report", "json=out.json", through=DELETE_WORKDIR)
    assert (run.code, run.failures) == (4, {("host", "workdir", "workdir-missing")})
    assert "cannot write out.json" in run.err
