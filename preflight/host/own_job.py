"""Tells which processes belong to the caller's own job: the caller and its sibling ranks."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING

from preflight.core.launchers import JOB_VARIABLES, rank_variable
from preflight.process import watchdog

if TYPE_CHECKING:
    import psutil


def _environment(process: psutil.Process) -> dict[str, str]:
    """Return the variables that a process started with, or none if they cannot be read."""
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        return process.environ()
    return {}


def _launched_with(caller: int, variable: str) -> set[int]:
    """List what the caller's launcher has started. Ranks left from another launch are not there."""
    import psutil

    job = {name: os.environ.get(name) for name in JOB_VARIABLES}

    def is_rank(process: psutil.Process) -> bool:
        theirs = _environment(process)
        return variable in theirs and all(theirs.get(name, job[name]) == job[name] for name in job)

    with contextlib.suppress(psutil.Error, OSError):
        for ancestor in psutil.Process(caller).parents():
            if variable not in _environment(ancestor):
                return {each.pid for each in ancestor.children(recursive=True) if is_rank(each)}
    return set()


def pids() -> set[int]:
    """Call this in a worker."""
    caller, variable = watchdog.supervisor_pid or os.getpid(), rank_variable(os.environ)
    return {caller, *(_launched_with(caller, variable) if variable else ())}
