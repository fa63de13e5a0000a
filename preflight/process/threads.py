"""What the kernel says about the threads of a process."""

from __future__ import annotations

import contextlib
import os
import signal
from typing import NamedTuple

_PF_EXITING = 0x4
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


class Thread(NamedTuple):
    """Fields of /proc/<pid>/task/<tid>/stat, as proc(5) describes them."""

    state: str  # R can run, S sleeps, D sleeps inside the kernel, T and t are stopped, Z has ended
    cpu_seconds: float
    is_dying: bool  # SIGKILL has reached it


def _parse(line: bytes) -> Thread:
    fields = line.rpartition(b")")[2].split()  # after the name, which may have spaces
    state, flags, pending = fields[0].decode(), int(fields[6]), int(fields[28])
    is_dying = bool(flags & _PF_EXITING or pending & 1 << signal.SIGKILL - 1)
    return Thread(state, (int(fields[11]) + int(fields[12])) / _TICKS_PER_SECOND, is_dying)


def of(pid: int) -> list[Thread]:
    """Return a process's threads. The list is empty if it is gone, or /proc does not show it."""
    threads = []
    with contextlib.suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/task"):
            path = f"/proc/{pid}/task/{name}/stat"
            with contextlib.suppress(OSError, IndexError), open(path, "rb") as file:
                threads.append(_parse(file.read()))
    return threads


def is_stuck(pid: int) -> bool:
    """Tell whether a process that was killed still waits, or spins, inside the kernel."""
    return any(each.state == "D" or (each.state == "R" and each.is_dying) for each in of(pid))


def is_alive(pid: int) -> bool:
    """Tell whether a process is running. A zombie does not count, since it may be reaped late."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return _parse(file.read()).state != "Z" or len(of(pid)) > 1
    except (OSError, IndexError):
        try:
            os.kill(pid, 0)  # /proc may hide a process of another user
        except OSError as error:
            return isinstance(error, PermissionError)
        return True
