"""Looks for hints of a vendor's hardware without starting its driver."""

from __future__ import annotations

import glob
import os
from typing import Any

from preflight.backends.base import libraries
from preflight.backends.base.types import PresenceHints
from preflight.host import slurm

_NO_DEVICE_VALUES = ("", "-1", "none", "void", "nodevfiles")


def nodes(*patterns: str) -> list[str]:
    return sorted(node for pattern in patterns for node in glob.glob(pattern))


def detect(
    ffi: Any, driver: libraries.Search, found: list[str], job_variable: str, image_variable: str
) -> PresenceHints:
    """Collect the hints that a vendor's devices are present.

    The driver reads `job_variable`, and a container runtime reads `image_variable`.
    """
    variables = {
        key: os.environ[key] for key in (job_variable, image_variable) if key in os.environ
    }
    normalized = {key: value.strip().lower() for key, value in variables.items()}
    # Vendors' container images always set `all`, so that value is no hint of a device.
    named = any(value not in (*_NO_DEVICE_VALUES, "all") for value in normalized.values())
    return PresenceHints(
        nodes=found,
        driver=next(libraries.attempts(ffi, driver), None) is not None,
        variables=variables,
        named=named,
        hidden=normalized.get(job_variable) in _NO_DEVICE_VALUES,
        withheld=not named and slurm.gave_no_gpus(),
    )
