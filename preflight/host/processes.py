"""Looks up processes by id, and detects containers."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable
from typing import NamedTuple

from preflight.core.vendors import CONTAINER_VARIABLES
from preflight.host import procfs
from preflight.process.linux import WORKER_NAME

_HOST_PID_NAMESPACE = "4026531836"  # a constant of the kernel
_CONTAINER_VARIABLES = ("container", "KUBERNETES_SERVICE_HOST", *CONTAINER_VARIABLES)


class Process(NamedTuple):
    """The owner, name and age in seconds of a process."""

    user: str
    command: str  # the name alone: arguments can hold secrets, and reports land in CI logs
    age: float


def pid_namespace() -> str:
    """Return the number of this process's PID namespace, or an empty string if it is unknown."""
    try:
        return os.readlink("/proc/self/ns/pid").strip("pid:[]")
    except OSError:
        return ""


def in_container() -> bool:
    """Tell whether this process is outside the host's PID namespace."""
    return pid_namespace() != _HOST_PID_NAMESPACE


def may_be_in_container() -> bool:
    """Like `in_container`, but also detect by its variables one that shares the host's PIDs."""
    return in_container() or any(name in os.environ for name in _CONTAINER_VARIABLES)


def ancestors() -> list[int]:
    """Return the ids of this process's parent, its grandparent, and so on."""
    found, pid = list[int](), os.getppid()
    while pid and pid not in found:
        found.append(pid)
        pid = int(procfs.fields(f"/proc/{pid}/status").get("PPid", 0))
    return found


def _has_open(pid: int, prefix: str) -> bool:
    with contextlib.suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/{pid}/fd/{descriptor}").startswith(prefix):
                    return True
    return False


def count_with_device(pids: Iterable[int], node_prefix: str) -> int:
    """Count the processes among these that have a device node open, apart from our workers."""
    return sum(
        _has_open(pid, node_prefix) and procfs.read(f"/proc/{pid}/comm") != WORKER_NAME
        for pid in pids
    )


def describe(pid: int, node_prefix: str) -> Process | None:
    """Look up a process id that a driver lists. Return None if the process is not visible.

    In a container the id may come from the host or another container, and match an unrelated
    process here. So there the process counts only if it has a device node open.
    """
    if in_container() and not _has_open(pid, node_prefix):
        return None
    import psutil

    try:
        process = psutil.Process(pid)
        return Process(
            process.username(), process.name(), max(time.time() - process.create_time(), 0)
        )
    except (psutil.Error, OSError, OverflowError, ValueError):
        return None
