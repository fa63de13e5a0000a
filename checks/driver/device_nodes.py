"""Check that this user can open the device nodes.

Each node is really opened, because a cgroup can deny access that the file mode allows, even to
root.
"""

import contextlib
import errno
import grp
import os
import stat

from preflight.backends.base.installation import DriverStatus, Installation
from preflight.core import text
from preflight.core.finding import OTHER_DEVICES, Finding, failed, passed, warned
from preflight.core.options import Options
from preflight.host.access import node_error


def _fix(path: str, error: OSError) -> str:
    if error.errno == errno.EPERM:
        return (
            "A device cgroup denies access. Ask the scheduler or container runtime for the device."
        )
    status = os.stat(path)
    group = str(status.st_gid)
    with contextlib.suppress(KeyError):
        group = grp.getgrgid(status.st_gid).gr_name
    mode = stat.S_IMODE(status.st_mode)
    if mode & 0o060 == 0o060 and status.st_gid not in (os.getegid(), *os.getgroups()):
        return f"Add this user to the group {group}; in Docker, pass --group-add {status.st_gid}."
    owners = f"uid {status.st_uid} and the group {group}"
    return (
        f"The device node has the mode {mode:04o}, and belongs to {owners}. Give this user read "
        "and write access."
    )


def run(installation: Installation, status: DriverStatus, options: Options) -> Finding:
    nodes = installation.nodes(status)
    refusals = {path: error for path in (*nodes.shared, *nodes.own) if (error := node_error(path))}
    denied = {path: error for path, error in refusals.items() if isinstance(error, PermissionError)}
    is_locked_out = set(denied) & set(nodes.shared) or (nodes.own and set(nodes.own) <= set(denied))
    if not is_locked_out:  # schedulers share a host by hiding some devices with a cgroup
        denied = {path: error for path, error in denied.items() if error.errno != errno.EPERM}
    data = {"refused": {path: error.strerror for path, error in refusals.items()}}
    if denied:
        path, error = next(iter(denied.items()))
        summary = f"this user cannot open {text.truncated_list(list(denied))}: {error.strerror}"
        fix = _fix(path, error)
        if is_locked_out:
            return failed("no-permission", summary, fix, data=data)
        return warned("no-permission", summary, fix, data=data, applies_to=OTHER_DEVICES)
    absent = [path for path in nodes.shared if isinstance(refusals.get(path), FileNotFoundError)]
    if absent and status.failure_cause:  # some platforms work without these nodes
        fix = (
            "Load all of the driver's kernel modules. In a container, also pass these device nodes."
        )
        return failed("driver-missing", f"there is no {text.listed(absent, 'or')}", fix, data=data)
    opened = len(nodes.shared) + len(nodes.own) - len(refusals)
    return passed(f"opened {text.pluralize(opened, 'device node')}", **data)
