"""The variables that torchrun, MPI, Slurm and Kubernetes set for each process of a job."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple


class JobLauncher(NamedTuple):
    """The names of one launcher's variables. A name is empty if there is no such variable."""

    local_rank: str = ""  # the rank among the job's processes on this host
    job: tuple[str, ...] = ()  # these have the same value in all processes of a job
    # The other fields are for `cluster`, which runs once on each host.
    rank: str = ""
    hosts: str = ""
    processes: str = ""  # in the whole job
    local_processes: str = ""  # on this host
    once_per_host: str = ""  # the command that starts one process on each host


SLURM = JobLauncher(
    local_rank="SLURM_LOCALID",
    job=("SLURM_JOB_ID",),
    rank="SLURM_NODEID",
    hosts="SLURM_STEP_NUM_NODES",
    processes="SLURM_STEP_NUM_TASKS",
    once_per_host="srun --ntasks-per-node 1",
)
# A launcher passes on the variables of the one that started it, so the innermost comes first.
LAUNCHERS = (
    JobLauncher(
        local_rank="LOCAL_RANK",
        job=("TORCHELASTIC_RUN_ID", "MASTER_PORT"),
        rank="GROUP_RANK",
        hosts="GROUP_WORLD_SIZE",
        processes="WORLD_SIZE",
        once_per_host="torchrun --nproc-per-node 1",
    ),
    JobLauncher(
        local_rank="OMPI_COMM_WORLD_LOCAL_RANK",
        job=("PMIX_NAMESPACE",),
        rank="OMPI_COMM_WORLD_RANK",
        hosts="OMPI_COMM_WORLD_SIZE",
        local_processes="OMPI_COMM_WORLD_LOCAL_SIZE",
        once_per_host="mpirun --map-by ppr:1:node --bind-to none",
    ),
    JobLauncher(  # MPICH and Intel MPI
        local_rank="MPI_LOCALRANKID",
        rank="PMI_RANK",
        hosts="PMI_SIZE",
        local_processes="MPI_LOCALNRANKS",
        once_per_host="mpirun -ppn 1",
    ),
    JobLauncher(local_rank="MV2_COMM_WORLD_LOCAL_RANK"),  # MVAPICH
    JobLauncher(local_rank="PALS_LOCAL_RANKID"),  # Cray
    SLURM,
    JobLauncher(rank="PET_NODE_RANK", hosts="PET_NNODES"),  # Kubeflow
    JobLauncher(rank="JOB_COMPLETION_INDEX"),  # a Kubernetes Indexed Job
)
RANK_VARIABLES = tuple(launcher.local_rank for launcher in LAUNCHERS if launcher.local_rank)
JOB_VARIABLES = tuple(name for launcher in LAUNCHERS for name in launcher.job)


def rank_variable(environment: Mapping[str, str]) -> str | None:
    """Name the variable that has the local rank. Some scripts set -1 to say that there is none."""
    return next(
        (name for name in RANK_VARIABLES if environment.get(name, "") not in ("", "-1")), None
    )


class JobShape(NamedTuple):
    """How large the job is, as far as the launcher's variables tell."""

    processes_here: int = 1
    spans_hosts: bool = False


def job_shape(environment: Mapping[str, str]) -> JobShape:
    def number(name: str) -> int:
        value = environment.get(name, "")
        return int(value) if value.isdecimal() and len(value) < 10 else 0

    for launcher in LAUNCHERS:
        if not (hosts := number(launcher.hosts)):
            continue
        if here := number(launcher.local_processes):  # `hosts` then counts all processes
            return JobShape(here, hosts > here)
        return JobShape(max(number(launcher.processes) // hosts, 1), hosts > 1)
    return JobShape(spans_hosts=number("SLURM_JOB_NUM_NODES") > 1)  # a batch script has no step
