"""Check the InfoROM, where a board stores settings and error counts. Jobs run without it."""

from preflight.backends.base.protocol import Device
from preflight.core.finding import Finding, passed, warned
from preflight.core.options import Options


def run(device: Device, options: Options) -> Finding:
    if device.sensors.inforom_is_valid():
        return passed("the InfoROM's checksum is right")
    summary = "the InfoROM is corrupted, so its error counts cannot be trusted"
    return warned("degraded", summary, "Ask the card's manufacturer to flash the InfoROM again.")
