"""Check whether the driver reports the device as lost, in need of a reset, or in alarm."""

from preflight.backends.base.protocol import Device
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options


def run(device: Device, options: Options) -> Finding:
    health = device.sensors.health()
    data = health._asdict()
    summary = ": ".join(filter(None, (f"its health is {health.level}", "; ".join(health.alarms))))
    if health.level == "normal":
        return passed(summary, **data)
    if health.level == "unknown":
        summary = f"its health cannot be read, as is usual for a lost device: {health.alarms[0]}"
        return warned("driver-error", summary, data=data, fails_unless_probed=True)
    if health.level == "minor":
        fix = "Monitor the device, and look up the alarm in the vendor's manual."
        return warned("hardware-alarm", summary, fix, data=data)
    if health.level in ("absent", "needs-reset"):
        summary = "; ".join(health.alarms) or "the driver no longer finds the device"
        return failed("device-lost", summary, data=data, halts=True)
    return failed("hardware-alarm", summary, data=data)
