"""Starts the fork server by forking preflight's own command, which is faster than a new Python."""

from __future__ import annotations

import fcntl
import os
import socket
import sys
from collections.abc import Mapping
from typing import NoReturn

from preflight.process.launcher import Launcher, import_path


def _become_fork_server(parent: int, service: str, control: socket.socket) -> NoReturn:
    try:
        os.setsid()
        kept = fcntl.fcntl(control, fcntl.F_DUPFD, 3)  # if stdout was closed, it may be 1
        devnull = os.open(os.devnull, os.O_RDWR)
        for source, target in ((devnull, 1), (devnull, 2), (kept, 0)):
            os.dup2(source, target)
        os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
        sys.path[:] = import_path()
        from preflight.process import forkserver  # only this process needs it

        forkserver.main(parent, service)
    finally:
        os._exit(1)


class ForkingLauncher(Launcher):
    """Forks this process to share its imports. The process must have no threads and no driver."""

    def _start(self, service: str, environment: Mapping[str, str], control: socket.socket) -> int:
        parent = os.getpid()
        return os.fork() or _become_fork_server(parent, service, control)

    def _has_ended(self, pid: int) -> bool:
        try:
            return os.waitpid(pid, os.WNOHANG)[0] == pid
        except ChildProcessError:  # SIGCHLD is ignored, or the command's wait has reaped it
            return True


def start(service: str) -> Launcher:
    """Fork if that is safe. A site hook may have loaded a framework, threads or a driver."""
    is_fresh = "numpy" not in sys.modules and os.path.isdir("/proc/self/task")
    is_fresh = is_fresh and len(os.listdir("/proc/self/task")) == 1
    return (ForkingLauncher if is_fresh else Launcher)(service)
