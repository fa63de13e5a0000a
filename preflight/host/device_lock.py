"""A lock on devices, so that overlapping runs probe a device one after the other."""

from __future__ import annotations

import contextlib
import errno
import socket


class DeviceLock:
    """Holds a name in the abstract socket namespace for each device.

    It needs no writable file, works across users, and is released when its holder dies.
    Only processes in the same network namespace see it.
    """

    def __init__(self) -> None:
        self._sockets: dict[str, socket.socket] = {}

    def try_acquire(self, key: str) -> bool:
        """Lock a device. Return False if another process holds its lock."""
        if key not in self._sockets:
            try:
                with contextlib.ExitStack() as unless_bound:
                    claim = unless_bound.enter_context(socket.socket(socket.AF_UNIX))
                    claim.bind(f"\0preflight/{key}")
                    unless_bound.pop_all()
            except OSError as error:
                return error.errno != errno.EADDRINUSE  # if a sandbox refuses, go on unlocked
            self._sockets[key] = claim
        return True

    def release(self) -> None:
        while self._sockets:
            self._sockets.popitem()[1].close()
