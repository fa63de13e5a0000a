"""No device has dropped out. The driver leaves such a one off its list, or fails to start."""

from __future__ import annotations

from preflight.backends.sensors import optional
from preflight.backends.setup import Setup, Standing
from preflight.checks import xid
from preflight.errors import Unavailable
from preflight.finding import Finding, failed, passed, warned
from preflight.options import Options

# One dead device can do this to a driver, whichever devices the job was given.
_WHOLE_DRIVER = ("init-failed", "timeout", "hang", "driver-error")


def run(setup: Setup, standing: Standing, options: Options) -> Finding:
    sees_all = standing.wants_all and setup.visibility().value is None
    if not sees_all and standing.trouble not in _WHOLE_DRIVER:
        raise Unavailable("the job has only some devices, and the rest are not its concern")
    # The log comes first, since the driver may hang whoever asks it.
    events = xid.recent((optional(setup.events) or []) if standing.trouble else [], options)
    for event in events:
        if event.kind == "hardware" and event.cause == "device-lost" and not event.restarted:
            summary = f"the device at {event.pci}: {xid.describe(event)}"
            return failed("device-lost", summary, data=event._asdict())
    unlisted = sorted(setup.unlisted(), key=lambda entry: entry.cause != "device-lost")
    if not unlisted:
        return passed("the driver offers every device that it knows of")
    name, cause, reason, fix = unlisted[0]
    report = warned if cause == "no-device" and not standing.trouble else failed
    data = {"devices": [entry.name for entry in unlisted]}
    return report(cause, f"{name} is not offered: {reason}", fix, data=data)
