"""Check that the working, temporary and kernel-cache folders are writable and have free space."""

import errno
import os

from preflight.core import limits, text
from preflight.core.finding import Finding, failed, most_severe, passed, warned
from preflight.core.options import Options
from preflight.host import access

_FULL = (errno.ENOSPC, errno.EDQUOT)


def _judge(path: str, role: str, options: Options) -> Finding:
    what = "the working folder" if path == "." else f"the {role} folder {path}"
    report = failed if options.min_disk else warned
    if error := access.write_error(path):
        summary = f"{what} cannot be written to: {error.strerror}"
        if error.errno not in _FULL:
            fix = (
                "If the job writes there, make it writable, or configure the job to use another "
                "folder."
            )
            return report("no-permission", summary, fix)
        # Almost every job fails if the working or temporary folder is full.
        return (report if role == "kernel cache" else failed)("disk-full", summary)
    free, total = access.room(path)
    summary, data = f"{what} has {text.size(free)} free", {"path": path, "free_bytes": free}
    minimum = options.min_disk.of(total) if options.min_disk else limits.MIN_DISK.value
    if total and free < minimum:
        needed = f"; {options.min_disk} is needed" if options.min_disk else ""
        return report("disk-full", summary + needed, data=data)
    return passed(summary, **data)


def run(options: Options) -> Finding:
    places = access.folders_written_to()
    try:
        os.getcwd()
    except OSError:  # the `workdir` check reports this
        del places["."]
    return most_severe([_judge(path, role, options) for path, role in places.items()])
