"""The PCIe link has all its lanes and few replays. An idle link drops its generation."""

from __future__ import annotations

from preflight.backends.protocol import Device
from preflight.finding import Finding, passed, warned
from preflight.options import Options

_MANY_REPLAYS = 80  # as DCGM has it
_FIX = "Reseat the card and its riser. Copies stay right, but are slower."


def run(device: Device, options: Options) -> Finding:
    link = device.sensors.pcie()
    data = link._asdict()
    summary = f"x{link.width} of x{link.most_width}"
    if link.generation and link.most_generation:
        summary += f", generation {link.generation} of {link.most_generation}"
    if link.width < link.most_width:
        return warned("degraded", f"the link has lost lanes: {summary}", _FIX, data=data)
    if (link.replays or 0) > _MANY_REPLAYS:
        summary = f"{link.replays} packets were sent again since the driver started; {summary}"
        return warned("degraded", summary, _FIX, data=data)
    return passed(summary, **data)
