"""Finds which processes are the caller's own job: itself, its ancestors and its siblings."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING

from preflight.core.launchers import JOB_VARIABLES, rank_variable
from preflight.host import processes
from preflight.process import watchdog

if TYPE_CHECKING:
    import psutil


def _environment(process: psutil.Process) -> dict[str, str]:
    """Return the variables that a process started with, or none if they cannot be read."""
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        return process.environ()
    return {}


def _ranks(ancestors: list[psutil.Process], variable: str) -> set[int]:
    """Return the ranks that the caller's launcher started, without those of earlier launches."""
    job = {name: os.environ.get(name) for name in JOB_VARIABLES}

    def is_rank(process: psutil.Process) -> bool:
        theirs = _environment(process)
        return variable in theirs and all(theirs.get(name, job[name]) == job[name] for name in job)

    launcher = next((each for each in ancestors if variable not in _environment(each)), None)
    started = launcher.children(recursive=True) if launcher else []
    return {each.pid for each in started if is_rank(each)}


def pids(with_children: bool) -> set[int]:
    """Call this in a worker. Ancestors count, since one may be a notebook or rank 0."""
    import psutil

    found = {caller := watchdog.supervisor_pid or os.getpid()}
    with contextlib.suppress(psutil.Error, OSError):
        ancestors = psutil.Process(caller).parents()
        # Everything descends from init, but a container's first process can be the job itself.
        found |= {each.pid for each in ancestors if each.pid > 1 or processes.in_container()}
        if with_children:
            found |= {each.pid for each in psutil.Process(caller).children(recursive=True)}
        if variable := rank_variable(os.environ):
            found |= _ranks(ancestors, variable)
    return found
