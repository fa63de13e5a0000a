"""Which RDMA ports warn."""

import errno
import re
import resource

import pytest

from preflight.checks.host import rdma as check
from preflight.host import access, procfs, rdma
from preflight.runner import plan

UP = rdma.Port("", 1, "ACTIVE", "LinkUp", 400, "InfiniBand", "MT_838", "0", False, "/node")
DOWN = UP._replace(state="DOWN", physical="Polling", gbit_per_s=10)
OFF, WAITING = DOWN._replace(physical="Disabled"), UP._replace(state="INIT")
EFA, ROCE = UP._replace(link_layer="Unknown"), UP._replace(link_layer="Ethernet")


@pytest.fixture
def run(monkeypatch):
    def opened(node):
        return None if node == "/node" else OSError(getattr(errno, node), node)

    def run(ports, hca="", locked=resource.RLIM_INFINITY, **options):
        named = [port._replace(card=f"mlx5_{index}") for index, port in enumerate(ports)]
        monkeypatch.setattr(rdma, "ports", lambda: named)
        monkeypatch.setattr(rdma, "counters", lambda _: {})
        monkeypatch.setattr(access, "node_error", opened)
        monkeypatch.setattr(procfs, "fields", lambda *_: {})
        monkeypatch.setattr(resource, "getrlimit", lambda _: (locked, locked))
        monkeypatch.setenv("NCCL_IB_HCA", hca)
        monkeypatch.delenv("NCCL_IB_DISABLE", raising=False)
        return check.run(plan.make_options(options))

    return run


NORMAL = {
    "no card": ([], "mlx5"),
    "a port that the cloud switched off": ([UP] * 7 + [OFF], "mlx5"),
    "uncabled second ports": ([UP, DOWN._replace(function="1")] * 2 + [UP], ""),
    "the same on an older card": ([UP, DOWN._replace(number=2)] * 2 + [UP], ""),
    "unassigned virtual functions": ([UP._replace(is_virtual=True)] * 3 + [DOWN._replace(is_virtual=True)], ""),
    "a management card": ([UP] * 8 + [UP._replace(board="other", gbit_per_s=100), DOWN._replace(board="other")], ""),
    "two storage cards of the same board": ([UP] * 8 + [UP._replace(gbit_per_s=200)] * 2, ""),
    "an Ethernet bond": ([UP] * 8 + [UP._replace(link_layer="Ethernet", gbit_per_s=200)], ""),
    "a tie": ([UP, DOWN], ""),
    "nothing cabled": ([DOWN] * 4, ""),
    "a dead port that the job leaves out": ([UP, UP, DOWN], "^mlx5_2"),
    "a container with no nodes": ([UP._replace(node="ENOENT")] * 2 + [DOWN._replace(node="ENOENT")], "mlx5"),
    "another job's dead port": ([UP, UP, DOWN._replace(node="EPERM")], ""),
    "EFA, in an image for other cards": ([EFA] * 4, "mlx4"),
}  # fmt: skip


@pytest.mark.parametrize("name", NORMAL)
def test_what_is_normal_is_no_finding(run, name):
    assert run(*NORMAL[name]).status in ("pass", "skip")


@pytest.mark.parametrize(
    ("ports", "hca", "words"),
    [
        ([UP, UP, DOWN], "", "mlx5_2:1 is DOWN (Polling), while 2 of the same kind are active"),
        ([UP, WAITING, UP], "mlx5", "mlx5_1:1 is INIT (LinkUp), and waits for the subnet manager"),
        ([WAITING] * 2, "", "mlx5_0:1 is INIT (LinkUp), and waits"),
        (
            [UP, UP, UP._replace(gbit_per_s=200)],
            "",
            "mlx5_2:1 runs at 200 Gb/s, while 2 of the same kind",
        ),
        ([UP, OFF], "mlx5_0,mlx5_1", "mlx5_1:1 is DOWN (Disabled), though NCCL_IB_HCA names it"),
        ([UP], "mlx5_0,mlx5_7:1", "NCCL_IB_HCA has mlx5_7:1, but no port"),
        ([UP._replace(node="EACCES")], "", "mlx5_0:1 cannot be used"),
        ([UP._replace(node=None)], "mlx5_0", "it has no device node"),
        ([EFA, EFA, EFA._replace(state="DOWN")], "mlx4", "mlx5_2:1 is DOWN"),
    ],
)
def test_the_odd_port_warns_by_name(run, ports, hca, words):
    finding = run(ports, hca)
    assert finding.status == "warn"
    assert words in finding.summary


def test_a_low_limit_on_locked_memory_matters_only_beside_an_active_port(run):
    assert run([UP], "mlx5", locked=8 << 20).cause == "resource-limit"
    assert run([DOWN], "mlx5", locked=8 << 20).status == "pass"


@pytest.mark.parametrize(
    ("env", "status"),
    [
        ({}, "pass"),
        ({"GROUP_WORLD_SIZE": "1", "WORLD_SIZE": "8"}, "pass"),
        ({"OMPI_COMM_WORLD_SIZE": "8", "OMPI_COMM_WORLD_LOCAL_SIZE": "8"}, "pass"),
        ({"OMPI_COMM_WORLD_SIZE": "16", "OMPI_COMM_WORLD_LOCAL_SIZE": "8"}, "warn"),
        ({"GROUP_WORLD_SIZE": "2", "WORLD_SIZE": "16"}, "warn"),
        ({"SLURM_JOB_NUM_NODES": "2"}, "warn"),
    ],
)
def test_locked_memory_matters_only_to_a_job_that_spans_hosts(run, monkeypatch, env, status):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert run([ROCE], locked=8 << 20).status == status


def gpud_host(fast, dead):
    """Twelve real ports, from the test data of leptonai/gpud. Four are of two smaller cards."""
    ports = [fast] * 12
    for index, function in zip((1, 2, 7, 8), "0101"):
        ports[index] = ROCE._replace(board="MT4125", gbit_per_s=100, function=function)
    for index in dead:
        ports[index] = ports[index]._replace(state="DOWN", physical="Disabled", gbit_per_s=40)
    return ports


def test_a_dead_roce_port_is_not_taken_for_one_that_is_switched_off(run):
    assert run(gpud_host(ROCE, [])).status == run(gpud_host(UP, [2, 7, 8])).status == "pass"
    finding = run(gpud_host(ROCE, [5, 11]))
    assert finding.status == "warn"
    assert re.findall(r"mlx5_\d+", finding.summary) == ["mlx5_5", "mlx5_11"]


def test_a_storage_port_does_not_count_in_place_of_a_dead_one(run):
    assert run(gpud_host(ROCE, []), min_ports=8).status == "pass"
    finding = run(gpud_host(ROCE, [5]), min_ports=8)
    assert finding.status == "fail"
    assert "7 active ports of the 8 needed, not counting 4 of another kind" in finding.summary


@pytest.mark.parametrize(
    ("ports", "hca", "status"),
    [
        ([UP, UP], "", "pass"),
        ([UP, OFF], "", "fail"),
        ([UP, UP], "mlx5_0", "fail"),
        ([], "", "fail"),
    ],
)
def test_it_fails_only_on_a_stated_need(run, ports, hca, status):
    assert run(ports, hca, min_ports=2).status == status
