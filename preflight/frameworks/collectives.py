"""Which devices can take part in an all-reduce, and how its bandwidth is computed."""

from __future__ import annotations

from collections.abc import Sequence

from preflight.backends.base.types import Identity
from preflight.core.vendors import BACKENDS
from preflight.core.vendors import Library as Library

LIBRARIES = {name: row.collectives for name, row in BACKENDS.items() if row.collectives}


def why_not(backend: str, devices: Sequence[Identity], across_hosts: bool = False) -> str | None:
    """Say why these devices cannot all-reduce even when they are healthy, or return None."""
    if backend not in LIBRARIES:
        return f"torch has no all-reduce for {backend} devices"
    rule = LIBRARIES[backend].why_unsupported
    return rule(devices, across_hosts) if rule else None


def bus_gb_per_s(nbytes: int, ranks: int, seconds: Sequence[float]) -> float | None:
    """Return the bus bandwidth of the best pass, as nccl-tests defines it."""
    if ranks < 2 or not seconds:
        return None
    return float(f"{nbytes * 2 * (ranks - 1) / ranks / max(min(seconds), 1e-9) / 1e9:.4g}")
