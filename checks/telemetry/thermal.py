"""Check that the device is not slowed down by heat or by its power supply."""

import time

from preflight.backends.base.protocol import Device
from preflight.backends.base.sensors import Sensors, Thermals
from preflight.core import limits, text
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options

READINGS, _PAUSE = 5, 0.2  # a slowdown has to show in all of them to count as lasting
FIX = "Check the card's airflow, fans and power cables. Results are correct, but jobs run slower."
FIX_FORCED = (
    "Take the device out of service. For a power brake, check the host's power supplies and "
    "cables. For overheating, check the cooling."
)


def _lasting(sensors: Sensors, first: Thermals) -> set[str]:
    """Return the slowdowns of the first reading that all further readings show too."""
    lasting = {*first.forced, *first.slowdowns}
    for _ in range(READINGS - 1):
        if lasting:
            time.sleep(_PAUSE)
            now = sensors.thermals()
            lasting &= {*now.forced, *now.slowdowns}
    return lasting


def run(device: Device, options: Options) -> Finding:
    now = device.sensors.thermals()
    limit, lasting = now.slows_at or limits.HOT.value, _lasting(device.sensors, now)
    slowdowns = [*now.forced, *(name for name in now.slowdowns if name in lasting)]
    data = {"celsius": now.celsius, "limit": limit, "slowdowns": slowdowns, **(now.more or {})}
    data.update(milliwatts=now.milliwatts, milliwatt_limit=now.milliwatt_limit)
    metrics = {"celsius": now.celsius}
    heat = "no temperature" if now.celsius is None else f"{now.celsius} C"
    if forced := [name for name in now.forced if name in lasting]:
        summary = f"a sustained {text.listed(forced)}"
        return failed("hardware-alarm", summary, FIX_FORCED, data=data, metrics=metrics)
    if slowdowns or (now.celsius is not None and now.celsius >= limit):
        summary = f"{text.listed(slowdowns or ['too hot'])}, at {heat}; {limit} C is the limit"
        return warned("degraded", summary, FIX, data=data, metrics=metrics)
    return passed(heat, **data).with_metrics(**metrics)
