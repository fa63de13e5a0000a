"""Process controls that the standard library lacks."""

import ctypes
import os
import resource
import signal

# What `ps` shows for a worker. It distinguishes another preflight's workers from a leaked job.
WORKER_NAME = "preflight-probe"

# A Python that was built for an old glibc, as conda's and uv's are, may lack these names.
CLOCK_BOOTTIME = 7
MADV_HUGEPAGE = 14

_MFD_CLOEXEC = 1
_PR_SET_PDEATHSIG = 1
_PR_SET_NAME = 15
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_libc = ctypes.CDLL(None)


def die_with(parent: int) -> None:
    """Have the kernel kill this process when its parent dies, even if it is stuck in C."""
    _libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(1)


def name_process(name: str) -> None:
    _libc.prctl(_PR_SET_NAME, name.encode())


def memfd_create(name: str) -> int:
    """Return a descriptor, or -1 if this system has no such call. `os` may lack it, too."""
    if not hasattr(_libc, "memfd_create"):  # before glibc 2.27
        return -1
    return int(_libc.memfd_create(name.encode(), _MFD_CLOEXEC))


def reuse_freed_memory() -> None:
    """Have glibc keep freed arrays, since fresh pages cost more than the arithmetic in them."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        _libc.mallopt(_M_TRIM_THRESHOLD, 16 << 20)


def forbid_core_files() -> None:
    # A limit of 0 does not stop a dump that is piped to a collector; 1 stops both kinds.
    limit = 1 if resource.getrlimit(resource.RLIMIT_CORE)[1] else 0
    resource.setrlimit(resource.RLIMIT_CORE, (limit, limit))
