"""The all-reduce among one host's devices: the real torch and gloo, beside the stand-in drivers."""

import os

import pytest

from tests.cluster import faulty_python
from tests.fakes.machine import COMMAND
from tests.support import until

pytestmark = pytest.mark.integration


def all_reduce(machine, vendor="cuda", fault="", env=None, **more):
    python = faulty_python(machine.folder)
    arguments = ("-d", vendor, "--framework", "torch", "--python", python, "--only", "all-reduce")
    env = {"TORCH_FAULT": fault, "GLOO_SOCKET_IFNAME": "lo", **(env or {})}
    return machine.run(*arguments, env=env, **more)


@pytest.mark.parametrize(
    ("vendor", "library"), [("cuda", "nccl"), ("ascend", "hccl"), ("amd", "nccl")]
)
def test_each_device_is_one_rank_of_the_vendors_library(machine, vendor, library):
    run = all_reduce(machine.add(vendor, 2), vendor)
    assert run.code == 0, run
    assert run.check("all-reduce", f"{vendor}:1")["metrics"]["bus_gb_per_s"] > 0
    saw = sorted((machine.folder / "torch-saw").read_text().splitlines())
    assert saw == [f"{library} 0 0 2", f"{library} 1 1 2"]


@pytest.mark.parametrize(
    ("fault", "code", "cause", "words"),
    [
        ("wrong", 1, "wrong-result", "1 of 67108864 sums were wrong, the first at index 67108863"),
        ("crash", 4, "crash", "SIGSEGV"),
    ],
)
def test_a_failure_blames_no_single_device(machine, fault, code, cause, words):
    run = all_reduce(machine.nvidia(2), fault=fault)
    assert (run.code, run.failures) == (code, {(f"cuda:{n}", "all-reduce", cause) for n in (0, 1)})
    assert words in run.words
    until(lambda: not machine.survivors())


def test_nccls_own_warning_names_the_cause(machine):
    run = all_reduce(machine.nvidia(2), fault="no interface")
    assert {cause for *_, cause in run.failures} == {"network-setup"}, run
    assert "NCCL WARN Bootstrap : no socket interface found" in run.words


def test_ranks_that_hang_are_ended(machine):
    run = all_reduce(machine.nvidia(2), fault="hang", env={"PREFLIGHT_TIMEOUT": "15s"})
    assert (run.code, {cause for *_, cause in run.failures}) == (1, {"timeout"}), run
    until(lambda: not machine.survivors())


@pytest.mark.parametrize("fault", ["tcp", ""])
def test_tcp_beside_an_rdma_port_warns(netns, machine, fault):
    machine.nvidia().rdma_card(0, has_node=not fault)
    netns.env = {**machine.environment(TORCH_FAULT=fault), "PATH": os.environ["PATH"]}
    netns.env["GLOO_SOCKET_IFNAME"] = "lo"
    line = (COMMAND, "cluster", "--python", faulty_python(machine.folder))
    place = ("--nnodes=2", "--node-rank=0", "--rendezvous=localhost", "--join-timeout=1s")
    done = netns.run(*line, *place)
    assert ("NCCL uses TCP, though this host has 1 active RDMA port" in done.stdout) == bool(fault)
    assert "it did not join within 1 s" in done.stdout, done
