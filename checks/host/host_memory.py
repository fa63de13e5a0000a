"""Check that the host and the job's cgroup leave enough memory to load a framework."""

from preflight.core import limits, text
from preflight.core.finding import Finding, passed, warned
from preflight.core.options import Options
from preflight.host import cgroup


def run(options: Options) -> Finding:
    available, total = cgroup.memory()
    is_limited = total < cgroup.installed_memory()
    summary = f"{text.share(available, total)} available" + (
        ", under a cgroup limit" if is_limited else ""
    )
    data = {"available_bytes": available, "total_bytes": total, "limited": is_limited}
    if available >= limits.MIN_HOST_MEMORY.value:
        return passed(summary, **data)
    fix = "Raise the job's memory limit." if is_limited else "Free some of the host's memory."
    return warned("out-of-memory", f"{summary}; the kernel may kill the job", fix, data=data)
