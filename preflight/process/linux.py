"""Process controls that the standard library lacks."""

import ctypes
import os
import resource
import signal

# What `ps` shows for a worker, and how one preflight knows another from a leaked job.
WORKER_NAME = "preflight-probe"

_PR_SET_PDEATHSIG = 1
_PR_SET_NAME = 15
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_libc = ctypes.CDLL(None)


def die_with(parent: int) -> None:
    """Unlike a watchdog thread, this also ends a process that is stuck in C."""
    _libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(1)


def name_process(name: str) -> None:
    _libc.prctl(_PR_SET_NAME, name.encode())


def reuse_freed_memory() -> None:
    """Have glibc keep freed arrays, since fresh pages cost more than the arithmetic in them."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        _libc.mallopt(_M_TRIM_THRESHOLD, 16 << 20)


def forbid_core_files() -> None:
    # A limit of 0 does not stop a dump that is piped to a collector; 1 stops both kinds.
    limit = 1 if resource.getrlimit(resource.RLIMIT_CORE)[1] else 0
    resource.setrlimit(resource.RLIMIT_CORE, (limit, limit))
