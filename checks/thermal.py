"""The device is not being slowed by heat or by its power supply. This only ever warns."""

from __future__ import annotations

from preflight import text
from preflight.backends.protocol import Device
from preflight.finding import Finding, passed, warned
from preflight.options import Options

_HOT = 95  # degrees, for a device that does not give its own limit
_FIX = "Check its airflow, fans and power cables. Results stay right, but jobs run slower."


def run(device: Device, options: Options) -> Finding:
    now = device.sensors.thermals()
    limit = now.slows_at or _HOT
    data = {"celsius": now.celsius, "limit": limit, "slowdowns": now.slowdowns, **(now.more or {})}
    heat = "no temperature" if now.celsius is None else f"{now.celsius} C"
    if now.slowdowns:
        return warned("degraded", f"{text.listed(now.slowdowns)}, at {heat}", _FIX, data=data)
    if now.celsius is not None and now.celsius >= limit:
        return warned("degraded", f"{heat}, where {limit} C is the limit", _FIX, data=data)
    return passed(heat, **data)
