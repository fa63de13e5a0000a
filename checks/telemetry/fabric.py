"""Check that the GPU is registered with the NVSwitch fabric. Even a one-GPU job needs that."""

from preflight.backends.base.protocol import Device
from preflight.core.finding import Finding, failed, warned
from preflight.core.options import Options

_UNHEALTHY = (
    "Read the fabric manager's log (`sudo journalctl -u nvidia-fabricmanager`), and check the "
    "links and the switch trays."
)


def run(device: Device, options: Options) -> Finding:
    """The subject of the finding is the NVLink domain, which `cluster` needs."""
    fabric = device.sensors.fabric()
    if fabric.state == "ready":
        return Finding("pass", "the fabric is ready", subject=fabric.domain)
    summary = ", ".join(filter(None, (f"the fabric's state is: {fabric.state}", fabric.detail)))
    if fabric.state == "limited":
        return warned("degraded", summary, _UNHEALTHY, data=fabric._asdict(), subject=fabric.domain)
    fix = _UNHEALTHY if fabric.state == "unhealthy" else None
    return failed("fabric-not-ready", summary, fix, data=fabric._asdict())
