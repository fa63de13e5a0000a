"""Check that no link-time stub or damaged file takes the place of a real library."""

import os

from preflight.backends.base.installation import DriverStatus, Installation
from preflight.backends.base.sensors import optional
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options

_FIX_DAMAGED = (
    "Install the driver again, or repair the container's mount of that file. "
    "Libraries that need it, such as NCCL, cannot start."
)


def run(installation: Installation, status: DriverStatus, options: Options) -> Finding:
    stubs = sorted(installation.stubs(), key=lambda stub: not stub.essential)
    if not stubs:
        if damage := optional(installation.monitoring_damage):
            return warned("library-missing", damage, _FIX_DAMAGED)
        return passed("LD_LIBRARY_PATH contains no stub")
    summary = f"{stubs[0].path} is a link-time stub, and it hides the real library from the job"
    fix = (
        f"Remove {os.path.dirname(stubs[0].path)} from LD_LIBRARY_PATH. That folder is only for "
        "linking."
    )
    report = failed if stubs[0].essential else warned
    return report("driver-missing", summary, fix, data={"stubs": [stub.path for stub in stubs]})
