"""No link-time stub stands before the real library on the loader's path."""

from __future__ import annotations

import os

from preflight.backends.base.installation import DriverStatus, Installation
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options


def run(installation: Installation, status: DriverStatus, options: Options) -> Finding:
    stubs = sorted(installation.stubs(), key=lambda stub: not stub.essential)
    if not stubs:
        return passed("LD_LIBRARY_PATH leads to no stub")
    summary = f"{stubs[0].path} is a link-time stub, and the job would load it for the real library"
    fix = f"Take {os.path.dirname(stubs[0].path)} out of LD_LIBRARY_PATH. It is for linking only."
    report = failed if stubs[0].essential else warned
    return report("driver-missing", summary, fix, data={"stubs": [stub.path for stub in stubs]})
