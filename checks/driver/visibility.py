"""Check that the visibility variable, such as CUDA_VISIBLE_DEVICES, is well formed."""

import os

from preflight.backends.base.installation import DriverStatus, Installation
from preflight.core import text
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options

_FIX = "List existing devices once each, in ascending order, with commas and nothing else: 0,1,2"


def _normalized(name: str) -> str:
    """Normalise a variable's name, so that common misspellings compare equal."""
    return name.upper().replace("_", "").rstrip("S")


def run(installation: Installation, status: DriverStatus, options: Options) -> Finding:
    variable, value, entries, flaw = installation.visibility()
    if value is None:
        for name in os.environ:
            if _normalized(name) == _normalized(variable):
                summary = (
                    f"{name} is set, but the driver reads only {variable}, so it hides nothing"
                )
                return warned("no-device", summary, f"Rename it to {variable}.")
        return passed(f"{variable} is not set")
    if status.failure_cause not in (None, "no-device"):
        raise Unavailable("the driver failed before it read the variable")
    seen = entries[: len(status.devices)]
    if len(seen) < len(entries):
        flaw = f"it finds no device {entries[len(seen)]} here, and stops there"
    sees = f"the job will see {text.truncated_list(list(seen)) if seen else 'no device'}"
    data = {"variable": variable, "value": value, "seen": seen}
    if not flaw:
        return passed(f"{variable} is {value!r}: {sees}", **data)
    report = failed if status.failure_cause else warned
    return report(
        "no-device", f"the driver misreads {variable}={value!r}: {flaw}; {sees}", _FIX, data=data
    )
