"""Looks for hints of a vendor's hardware without starting its driver."""

from __future__ import annotations

import glob
import os
from typing import Any

from preflight.backends.base import libraries
from preflight.backends.base.types import PresenceHints
from preflight.host import slurm

_NOTHING = ("", "-1", "none", "void", "nodevfiles")


def nodes(*patterns: str) -> list[str]:
    return sorted(node for pattern in patterns for node in glob.glob(pattern))


def detect(
    ffi: Any, driver: libraries.Search, found: list[str], job_variable: str, image_variable: str
) -> PresenceHints:
    """The job's variable is read by the driver, the image's by a container runtime."""
    variables = {
        key: os.environ[key] for key in (job_variable, image_variable) if key in os.environ
    }
    tidy = {key: value.strip().lower() for key, value in variables.items()}
    # Vendors' images set `all` wherever they run, so it says nothing of this machine.
    named = any(value not in (*_NOTHING, "all") for value in tidy.values())
    return PresenceHints(
        nodes=found,
        driver=next(libraries.attempts(ffi, driver), None) is not None,
        variables=variables,
        named=named,
        hidden=tidy.get(job_variable) in _NOTHING,
        withheld=not named and slurm.gave_no_gpus(),
    )
