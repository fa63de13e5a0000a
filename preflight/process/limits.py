"""This process's resource limits: how many tasks they allow, and which one caused an error."""

from __future__ import annotations

import re
import resource

from preflight.core import text

# For each limit: what one task needs with its worker and driver, and what the rest of a run needs.
_NEEDS = {
    resource.RLIMIT_NOFILE: (10, 24),
    resource.RLIMIT_NPROC: (12, 12),
    resource.RLIMIT_AS: (128 << 20, 512 << 20),  # a thread has its own stack and heap
}
_NO_FILES = re.compile(r"too many open files", re.IGNORECASE)
_NO_TASKS = re.compile(r"cannot fork|start new thread|pthread_create|temporarily unavailable")
_NO_MEMORY = re.compile(r"MemoryError|bad_alloc|failed to map|annot allocate|emory allocation")
# With less, Python and NumPy fail in many ways, and the error often does not mention memory.
_TOO_LITTLE_MEMORY = 1 << 30


def _limit(kind: int) -> int | None:
    soft = resource.getrlimit(kind)[0]
    return None if soft == resource.RLIM_INFINITY else soft


def fan_out(wanted: int) -> int:
    """Return how many tasks may run at once, each with a child process."""
    fits = (
        (limit - reserved) // each
        for kind, (each, reserved) in _NEEDS.items()
        if (limit := _limit(kind)) is not None
    )
    return max(min([wanted, *fits]), 1)


def to_blame(message: str, is_out_of_memory: bool = False) -> str | None:
    """Name the limit that explains an error message, or return None if no limit does."""
    if _NO_FILES.search(message):
        return f"the limit on open files (ulimit -n) is {_limit(resource.RLIMIT_NOFILE)}"
    found = []
    if is_about_tasks := _NO_TASKS.search(message):
        tasks = _limit(resource.RLIMIT_NPROC) or "not set"
        found.append(
            f"the limit on processes (ulimit -u) is {tasks}, and a cgroup may have its own"
        )
    memory = _limit(resource.RLIMIT_AS)
    is_about_memory = is_out_of_memory or is_about_tasks or _NO_MEMORY.search(message)
    if memory is not None and (is_about_memory or memory < _TOO_LITTLE_MEMORY):
        found.append(f"the limit on virtual memory (ulimit -v) is {text.size(memory)}")
    return "; ".join(found) or None
