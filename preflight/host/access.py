"""Tests the job's access to its folders and to device nodes, by really using them."""

from __future__ import annotations

import os
import tempfile
from typing import NamedTuple

from preflight.core import vendors
from preflight.process.watchdog import guard

# The variable that moves a kernel cache, and where it is in the home folder otherwise.
_CACHES = {
    "XDG_CACHE_HOME": ".cache",
    **vendors.CACHES,
    "TRITON_CACHE_DIR": ".triton",
    "CUPY_CACHE_DIR": ".cupy",
    "TORCHINDUCTOR_CACHE_DIR": None,
    "TORCH_EXTENSIONS_DIR": None,
    "JAX_COMPILATION_CACHE_DIR": None,
    "MS_COMPILER_CACHE_PATH": None,
}
_TEST_BYTES = 1 << 13


class Room(NamedTuple):
    """The free and total space of a file system, in bytes."""

    free: int
    total: int  # 0 where the file system does not say


def _nearest(path: str) -> str:
    """Return the nearest existing folder, in which a cache would be created on first use."""
    while not os.path.isdir(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return path or "."


def folders_written_to() -> dict[str, str]:
    """Return {path: role} for the folders that a job writes to, with the caches last."""
    found = {".": "working"}
    found.setdefault(os.environ.get("TMPDIR") or "/tmp", "temporary")
    home = os.environ.get("HOME")
    with guard("looking for kernel caches", on_device=False):
        for variable, default in _CACHES.items():
            if path := os.environ.get(variable) or (home and default and f"{home}/{default}"):
                found.setdefault(_nearest(path), "kernel cache")
    return found


def room(path: str) -> Room:
    with guard(f"statvfs({path})", on_device=False):
        status = os.statvfs(path)
    return Room(status.f_bavail * status.f_frsize, status.f_blocks * status.f_frsize)


def write_error(path: str) -> OSError | None:
    """Write a test file, and return the error if that fails.

    Only a real write detects an exceeded quota or a lack of inodes.
    """
    try:
        # The file has no name, so nothing is left even if this process is killed.
        with (
            guard(f"writing in {path}", on_device=False),
            tempfile.TemporaryFile(dir=path) as file,
        ):
            file.write(bytes(_TEST_BYTES))
    except OSError as error:
        return error
    return None


def node_error(path: str) -> OSError | None:
    """Return the error from opening a device node, or None. A cgroup can refuse even root."""
    try:
        with guard(f"open({path})", slow=True, on_device=False):
            os.close(os.open(path, os.O_RDWR | os.O_NONBLOCK))
    except OSError as error:
        return error
    return None


def permitted_nodes(paths: list[str]) -> list[str]:
    """Return the nodes that this process has permission to open."""
    return [path for path in paths if not isinstance(node_error(path), PermissionError)]
