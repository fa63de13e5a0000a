"""Check that the driver's kernel module is loaded, and has the same version as its libraries."""

from typing import Any

from preflight.backends.base.installation import DriverStatus, Installation
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding, failed, warned
from preflight.core.options import Options


def run(installation: Installation, status: DriverStatus, options: Options) -> Finding:
    versions = installation.versions()
    fields: dict[str, Any] = {"data": versions._asdict(), "versions": {"driver": versions.module}}
    if versions.module is None:
        if status.failure_cause not in ("no-device", "init-failed"):
            raise Unavailable("the kernel module's version cannot be read")
        fix = (
            "Load the module with `sudo modprobe NAME`. After a kernel upgrade, first rebuild it "
            "for the running kernel, for example with `sudo dkms autoinstall`."
        )
        return failed("driver-missing", "the driver's kernel module is not loaded", fix, **fields)
    summary = f"the kernel module is {versions.module}"
    differs = versions.library not in (None, versions.module)
    if differs:
        summary += f", but the library is {versions.library} ({versions.path})"
    if versions.monitor_differs:
        summary += "; the monitoring library is from another release, so it gives no readings"
    # A newer library that works is a compatibility package, which is meant to differ.
    if status.failure_cause and (differs or versions.monitor_differs):
        return failed("driver-mismatch", summary, **fields)
    if versions.monitor_differs:
        return warned("driver-mismatch", summary, **fields)
    return Finding("pass", summary, **fields)
