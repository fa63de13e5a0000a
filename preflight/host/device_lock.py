"""Lets overlapping runs take turns on a device."""

from __future__ import annotations

import errno
import socket


class DeviceLock:
    """A name in the abstract socket namespace.

    It needs no writable file, works across users, and is released when its holder dies.
    It reaches as far as the network namespace does.
    """

    def __init__(self) -> None:
        self._sockets: dict[str, socket.socket] = {}

    def take(self, key: str) -> bool:
        if key not in self._sockets:
            claim = socket.socket(socket.AF_UNIX)
            try:
                claim.bind(f"\0preflight/{key}")
            except OSError as error:
                claim.close()
                return error.errno != errno.EADDRINUSE  # a sandbox's refusal stops no check
            self._sockets[key] = claim
        return True
