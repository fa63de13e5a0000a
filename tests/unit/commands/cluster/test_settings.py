"""A host's place in the cluster, from each launcher's variables."""

import pytest

from preflight.commands.cluster import options, settings
from preflight.core.errors import UsageError

SRUN = {
    "SLURM_JOB_ID": "1207",
    "SLURM_NODEID": "2",
    "SLURM_STEP_NUM_NODES": "3",
    "SLURM_STEP_NUM_TASKS": "3",
    "SLURM_STEP_NODELIST": "gpu[08-10]",
}
TORCHRUN = {
    "GROUP_RANK": "1",
    "GROUP_WORLD_SIZE": "4",
    "WORLD_SIZE": "4",
    "MASTER_ADDR": "10.0.0.1",
    "MASTER_PORT": "29500",
}
OPEN_MPI = {"OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_SIZE": "5"}
KUBEFLOW = {"PET_NODE_RANK": "1", "PET_NNODES": "2", "PET_MASTER_ADDR": "job-0.job"}
THERE = {"rendezvous": "gpu01:7000"}


def resolve(given, environment):
    return settings.resolve(options.parse(given), environment)


@pytest.mark.parametrize(
    ("given", "environment", "place"),
    [
        ({}, SRUN, (3, 2, "gpu08:29607")),
        ({}, {**SRUN, "PMI_RANK": "2", "PMI_SIZE": "3"}, (3, 2, "gpu08:29607")),
        ({}, {**SRUN, **TORCHRUN}, (4, 1, "10.0.0.1:29501")),
        (THERE, OPEN_MPI, (5, 3, "gpu01:7000")),
        (THERE, {"PMI_RANK": "1", "PMI_SIZE": "2"}, (2, 1, "gpu01:7000")),
        ({}, KUBEFLOW, (2, 1, "job-0.job:29600")),
        ({"nnodes": "8", **THERE}, {"JOB_COMPLETION_INDEX": "7"}, (8, 7, "gpu01:7000")),
        ({"nnodes": "2", "node_rank": "0", "rendezvous": "[::1]"}, TORCHRUN, (2, 0, "[::1]:29501")),
        ({"nodes": "b,a[1-2]", "node_name": "a2.example.org"}, {}, (3, 2, "b:29600")),
        ({"nnodes": "1"}, {}, (1, 0, ":29600")),
    ],
)
def test_the_place_is_found(given, environment, place):
    found = resolve(given, environment)
    assert (found.hosts, found.rank, str(found.address)) == place


def test_srun_names_a_host_that_never_joins():
    assert resolve({}, SRUN).name_of(1) == "gpu09"
    assert resolve({}, TORCHRUN).name_of(1) == "rank 1"


@pytest.mark.parametrize(
    ("given", "environment", "words"),
    [
        ({}, {}, "the number of hosts is not known"),
        ({}, {"SLURM_NODEID": "0", "SLURM_NNODES": "4"}, "start it with srun"),
        ({}, {**TORCHRUN, "WORLD_SIZE": "32"}, "--nproc-per-node 1"),
        ({}, {**SRUN, "SLURM_STEP_NUM_TASKS": "24"}, "--ntasks-per-node 1"),
        ({}, {**SRUN, "SLURM_STEP_NUM_TASKS": "6", "PMI_RANK": "4", "PMI_SIZE": "6"}, "per-node 1"),
        (THERE, {**OPEN_MPI, "OMPI_COMM_WORLD_LOCAL_SIZE": "8"}, "ppr:1:node"),
        ({}, OPEN_MPI, "pass --rendezvous"),
        ({"nnodes": "2"}, {}, "pass --node-rank"),
        ({"node_rank": "1"}, {}, "is not known; pass --nnodes too"),
        ({"nnodes": "2", "node_rank": "2"}, {}, "--node-rank"),
        ({"nnodes": "4097"}, {}, "--nnodes"),
        ({"nodes": "n[1-5000]"}, {}, "4,096"),
        ({"nodes": "a,a"}, {}, "name each host once"),
        ({"nodes": "a,b"}, TORCHRUN, "it names 2 hosts, but the run has 4"),
        ({"nodes": "a,b", "node_name": "c"}, {}, "is not among them"),
        ({}, {**TORCHRUN, "GROUP_RANK": "x"}, "GROUP_RANK"),
        ({"rendezvous": "a:0"}, TORCHRUN, "HOST:PORT"),
        ({"rendezvous": "tcp://a:1"}, TORCHRUN, "HOST:PORT"),
        ({"node_name": "$(x)"}, TORCHRUN, "--node-name"),
        ({"round_timeout": "0"}, TORCHRUN, "at least 1s"),
        ({"min_bandwidth": "fast"}, TORCHRUN, "--min-bandwidth"),
    ],
)
def test_a_place_that_is_unclear_is_refused(given, environment, words):
    with pytest.raises(UsageError) as raised:
        resolve(given, environment)
    assert words in str(raised.value)
