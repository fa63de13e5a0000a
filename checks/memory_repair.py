"""Bad rows and pages have been taken out of use, and there are spares left."""

from __future__ import annotations

from preflight import text
from preflight.backends.protocol import Device
from preflight.finding import Finding, failed, passed, warned
from preflight.options import Options

_FEW_SPARES_AT = {"row": 512, "page": 60}


def run(device: Device, options: Options) -> Finding:
    repairs = device.sensors.repairs()
    data, done = repairs._asdict(), f"{text.counted(repairs.done, repairs.unit)} retired"
    if repairs.failed:
        return failed(
            "memory-fault", f"a bad {repairs.unit} could not be retired; {done}", data=data
        )
    if repairs.pending:
        summary = f"a bad {repairs.unit} is waiting for a reset to be retired; {done}"
        return failed(
            "memory-fault", summary, "Reset the device or reboot, and check again.", data=data
        )
    if repairs.done >= _FEW_SPARES_AT[repairs.unit]:
        fix = "The device works for now. Plan to replace it."
        return warned("memory-fault", f"{done}, so few spares are left", fix, data=data)
    return passed(f"{done}, and none is waiting", **data)
