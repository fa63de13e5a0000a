"""No link-time stub stands before the real library on the loader's path."""

from __future__ import annotations

import os

from preflight.backends.setup import Setup, Standing
from preflight.finding import Finding, failed, passed, warned
from preflight.options import Options


def run(setup: Setup, standing: Standing, options: Options) -> Finding:
    stubs = sorted(setup.stubs(), key=lambda stub: not stub.essential)
    if not stubs:
        return passed("LD_LIBRARY_PATH leads to no stub")
    summary = f"{stubs[0].path} is a link-time stub, and the job would load it for the real library"
    fix = f"Take {os.path.dirname(stubs[0].path)} out of LD_LIBRARY_PATH. It is for linking only."
    report = failed if stubs[0].essential else warned
    return report("driver-missing", summary, fix, data={"stubs": [stub.path for stub in stubs]})
