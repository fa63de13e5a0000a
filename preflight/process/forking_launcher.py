"""Starts the fork server for preflight's own command, which is quicker than for a caller."""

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
        kept = fcntl.fcntl(control, fcntl.F_DUPFD, 3)  # a closed stdout may have lent its number
        nothing = os.open(os.devnull, os.O_RDWR)
        for source, target in ((nothing, 1), (nothing, 2), (kept, 0)):
            os.dup2(source, target)
        os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
        sys.path[:] = import_path()
        from preflight.process import forkserver  # only this process needs it

        forkserver.main(parent, service)
    finally:
        os._exit(1)


class ForkingLauncher(Launcher):
    """Forks this process, so that the two share the imports so far. It must be fresh."""

    def _start(self, service: str, environment: Mapping[str, str], control: socket.socket) -> int:
        parent = os.getpid()
        return os.fork() or _become_fork_server(parent, service, control)

    def _has_ended(self, pid: int) -> bool:
        try:
            return os.waitpid(pid, os.WNOHANG)[0] == pid
        except ChildProcessError:  # SIGCHLD is ignored, or the command's wait has reaped it
            return True


def start(service: str) -> Launcher:
    """A site hook may have loaded a framework, and with it threads or a driver."""
    is_fresh = "numpy" not in sys.modules and os.path.isdir("/proc/self/task")
    is_fresh = is_fresh and len(os.listdir("/proc/self/task")) == 1
    return (ForkingLauncher if is_fresh else Launcher)(service)
