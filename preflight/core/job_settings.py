"""Adapts the `PREFLIGHT_` variables for a job that was given only some of the devices.

For example, `PREFLIGHT_DEVICE=cuda:2,3` is wrong inside the job, where those are cuda:0 and cuda:1.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Sequence

from preflight.core import selector, values
from preflight.core.errors import UsageError
from preflight.core.options import variable_of

_DEVICE = variable_of("device")
_COUNTS = (variable_of("expect"), variable_of("count"))


def overrides(devices: Sequence[str]) -> dict[str, str]:
    """Return new values for the variables that are set, and would be wrong inside the job.

    `devices` has one entry for each device of the job: a `--device` that selects it there.
    """
    changed = {}
    # A value can be invalid here, if a flag overrode it. Such a value is left as it is.
    with contextlib.suppress(UsageError):
        wants = selector.parse(_DEVICE, os.environ.get(_DEVICE, "")).wants
        if any(want.is_one_device and not want.is_local for want in wants):
            changed[_DEVICE] = ",".join(dict.fromkeys(devices))
    for name in _COUNTS:
        with contextlib.suppress(UsageError):
            if values.parse_int(name, os.environ.get(name, ""), 1, sys.maxsize) > len(devices):
                changed[name] = str(len(devices))
    return changed
