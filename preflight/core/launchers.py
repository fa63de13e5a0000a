"""What torchrun, MPI and Slurm tell each process of a job about itself."""

from __future__ import annotations

from collections.abc import Mapping

# The rank among the job's processes on this host. torchrun and mpirun may run inside a Slurm job,
# whose own variable they pass on unchanged, so that one comes last.
RANK_VARIABLES = (
    "LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",  # MPICH and Intel MPI
    "MV2_COMM_WORLD_LOCAL_RANK",
    "PALS_LOCAL_RANKID",
    "SLURM_LOCALID",
)
# These are the same in all ranks of a job.
JOB_VARIABLES = ("TORCHELASTIC_RUN_ID", "MASTER_PORT", "PMIX_NAMESPACE", "SLURM_JOB_ID")


def rank_variable(environment: Mapping[str, str]) -> str | None:
    """Name the variable that has the local rank. Some scripts set -1 to say that there is none."""
    return next(
        (name for name in RANK_VARIABLES if environment.get(name, "") not in ("", "-1")), None
    )
