"""Check that the visibility variable, such as CUDA_VISIBLE_DEVICES, is well formed."""

import os

from preflight.backends.base.installation import DriverStatus, Installation
from preflight.core import text
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options

_FIX = (
    "List only devices that exist, once each and in ascending order. Separate them only with "
    "commas, as in 0,1,2"
)
_FIX_ABSENT = (
    "Name only devices that exist. Indices start at 0, and a container counts only its own "
    "devices. To see them, unset {} and run `preflight list`."
)


def _normalized(name: str) -> str:
    """Normalise a variable's name, so that common misspellings compare equal."""
    return name.upper().replace("_", "").rstrip("S")


def run(installation: Installation, status: DriverStatus, options: Options) -> Finding:
    variable, value, entries, flaw, outer = installation.visibility()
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
    sees = f"the job will see {text.truncated_list(list(seen)) if seen else 'no device'}"
    data = {"variable": variable, "value": value, "seen": seen}
    report = failed if status.failure_cause else warned
    if absent := entries[len(seen) :]:
        why = f"there is no device {absent[0]} here"
        if outer:
            why += f", since its indices count only the devices that {outer} makes visible"
        elif absent[1:]:
            why += ", and the driver ignores the rest of the list"
        summary = f"{variable} is {value!r}, but {why}; {sees}"
        return report("no-device", summary, _FIX_ABSENT.format(variable), data=data)
    if flaw:
        summary = f"{variable}={value!r} is not a list that the driver accepts: {flaw}; {sees}"
        return report("no-device", summary, _FIX, data=data)
    return passed(f"{variable} is {value!r}: {sees}", **data)
