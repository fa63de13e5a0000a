"""Check that /dev/shm is large enough. Otherwise data loaders and collectives fail unclearly."""

from preflight.core import limits, text
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options
from preflight.host import access, cgroup

_PATH = "/dev/shm"


def run(options: Options) -> Finding:
    report = failed if options.min_shm else warned
    try:
        free, total = access.room(_PATH)
    except OSError as error:
        return report("shm-too-small", f"{_PATH} cannot be used: {error.strerror}")
    available, memory = cgroup.memory()
    if not total:  # mounted with no limit
        free, total = available, memory
    summary = f"{_PATH} has {text.share(free, total)} free"
    data = {"free_bytes": free, "total_bytes": total}
    needed = options.min_shm.of(total) if options.min_shm else limits.MIN_SHM.value
    if free < needed:
        why = f"{options.min_shm} is needed" if options.min_shm else "many jobs need more"
        fix = (
            None
            if total < needed
            else f"Delete the files that finished jobs left in {_PATH}, or enlarge it."
        )
        return report("shm-too-small", f"{summary}; {why}", fix, data=data)
    if options.min_shm and available < needed:
        summary += f", but it counts as memory, of which the job has {text.size(available)} left"
        return failed("shm-too-small", summary, "Raise the job's memory limit.", data=data)
    return passed(summary, **data)
