"""Works out from a device's memory figures and process list who else is using it."""

from __future__ import annotations

from typing import NamedTuple

from preflight.backends.base.types import Occupancy
from preflight.host import processes
from preflight.process.linux import WORKER_NAME

_SMALLEST_CONTEXT = 120 << 20  # usage above the idle level that is smaller than this is no process
_DESKTOP_BUFFERS = 512 << 20  # a display's own buffers, which belong to no listed process


class User(NamedTuple):
    """Another process on the device. `process` is None if it cannot be seen from here."""

    pid: int
    held_bytes: int | None
    process: processes.Process | None


def other_users(now: Occupancy) -> tuple[list[User], int]:
    """Return the other users, largest first, and the bytes that others hold, listed or not.

    The driver, preflight's own workers, a desktop and an idle server do not count.
    """
    users, used = [], now.total - now.free - now.idle_bytes
    for pid, held_bytes, background in now.holders or ():
        process = processes.describe(pid, now.node_prefix)
        if background or (process and process.command == WORKER_NAME):
            used -= held_bytes or 0
        else:
            users.append(User(pid, held_bytes, process))
    has_desktop = any(holder.background for holder in now.holders or ())
    if now.system_memory or used < (_DESKTOP_BUFFERS if has_desktop else _SMALLEST_CONTEXT):
        used = 0
    return sorted(users, key=lambda user: -(user.held_bytes or 0)), used


def in_use(now: Occupancy) -> bool | None:
    """Tell whether anyone else uses the device. None means that it is not known."""
    if any(other_users(now)):
        return True
    return None if not now.measured or (now.system_memory and now.holders is None) else False
