"""Tries device nodes. Their modes alone do not show who may open them, even for root."""

from __future__ import annotations

import os

from preflight.process.watchdog import guard


def open_error(path: str) -> OSError | None:
    """Why the node cannot be opened, or None if it can."""
    try:
        with guard(f"open({path})", slow=True, on_device=False):
            os.close(os.open(path, os.O_RDWR | os.O_NONBLOCK))
    except OSError as error:
        return error
    return None


def permitted(paths: list[str]) -> list[str]:
    """The nodes that neither their mode nor a device cgroup keeps from this process."""
    return [path for path in paths if not isinstance(open_error(path), PermissionError)]
