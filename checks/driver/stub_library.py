"""Check that no link-time stub comes before the real library in LD_LIBRARY_PATH."""

import os

from preflight.backends.base.installation import DriverStatus, Installation
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options


def run(installation: Installation, status: DriverStatus, options: Options) -> Finding:
    stubs = sorted(installation.stubs(), key=lambda stub: not stub.essential)
    if not stubs:
        return passed("LD_LIBRARY_PATH contains no stub")
    summary = f"{stubs[0].path} is a link-time stub, and it hides the real library from the job"
    fix = f"Take {os.path.dirname(stubs[0].path)} out of LD_LIBRARY_PATH. It is for linking only."
    report = failed if stubs[0].essential else warned
    return report("driver-missing", summary, fix, data={"stubs": [stub.path for stub in stubs]})
