"""Tests access to device nodes by opening them. A cgroup can deny access even to root."""

from __future__ import annotations

import os

from preflight.process.watchdog import guard


def open_error(path: str) -> OSError | None:
    """Return why the node cannot be opened, or None if it can."""
    try:
        with guard(f"open({path})", slow=True, on_device=False):
            os.close(os.open(path, os.O_RDWR | os.O_NONBLOCK))
    except OSError as error:
        return error
    return None


def permitted(paths: list[str]) -> list[str]:
    """Return the nodes that this process has permission to open."""
    return [path for path in paths if not isinstance(open_error(path), PermissionError)]
