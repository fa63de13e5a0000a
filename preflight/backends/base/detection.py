"""Looks for hints of a vendor's hardware without starting its driver."""

from __future__ import annotations

import glob
import os
from typing import Any

from preflight.backends.base import libraries
from preflight.backends.base.types import PresenceHints
from preflight.core.vendors import BACKENDS
from preflight.host import slurm

NO_DEVICE_VALUES = ("", "-1", "none", "void", "nodevfiles")


def nodes(*patterns: str) -> list[str]:
    return sorted(node for pattern in patterns for node in glob.glob(pattern))


def detect(backend: str, ffi: Any, driver: libraries.Search, found: list[str]) -> PresenceHints:
    """Collect the hints that a vendor's devices are present. `found` has their device nodes."""
    has_driver = next(libraries.attempts(ffi, driver), None) is not None
    return from_variables(backend)._replace(nodes=found, driver=has_driver)


def from_variables(backend: str) -> PresenceHints:
    """Collect the hints that the environment gives."""
    vendor = BACKENDS[backend]
    names = (*vendor.variables, *vendor.container_variables)
    variables = {name: os.environ[name] for name in names if name in os.environ}
    normalized = {key: value.strip().lower() for key, value in variables.items()}
    # Vendors' container images always set `all`, so that value is no hint of a device.
    named = any(value not in (*NO_DEVICE_VALUES, "all") for value in normalized.values())
    return PresenceHints(
        nodes=[],
        driver=False,
        variables=variables,
        named=named,
        hidden=any(normalized.get(name) in NO_DEVICE_VALUES for name in vendor.variables),
        withheld=not named and slurm.gave_no_gpus(),
    )
