"""What Slurm says it gave this job."""

from __future__ import annotations

import os

_GRANTS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")


def gave_no_gpus() -> bool:
    """For such a job Slurm sets no visibility variable, so a driver would list everyone's."""
    hook = os.environ.get("SLURM_SCRIPT_CONTEXT", "").startswith(("prolog", "epilog"))
    in_job = hook or "SLURM_JOB_ID" in os.environ
    return in_job and not any(os.environ.get(name) for name in _GRANTS)
