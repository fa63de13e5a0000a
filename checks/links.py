"""Links to other devices. Some cards have inactive ones by design, and counters are history."""

from __future__ import annotations

from preflight.backends.protocol import Device
from preflight.finding import Finding, Score, warned
from preflight.options import Options

_MANY_CORRECTED = 1000
_FIX = "Only jobs that span devices need it. Have its bridge, cable and switch port checked."


def run(device: Device, options: Options) -> Finding:
    links = device.sensors.links()
    data = links._asdict()
    summary = f"{links.up} of {links.total} {links.kind} links are up"
    if links.broken:
        return warned(
            "link-fault", f"the {links.kind} link is down: {links.broken}", _FIX, data=data
        )
    if links.recoveries or links.corrected > _MANY_CORRECTED:
        errors = f"{links.recoveries} recoveries and {links.corrected} corrected errors"
        return warned(
            "link-fault", f"{errors} since the driver started; {summary}", _FIX, data=data
        )
    # Neighbours of the same model show how many there should be.
    scores = {f"{links.kind} links up": Score(links.up, 1)} if links.up else {}
    return Finding("pass", summary, data=data, scores=scores)
