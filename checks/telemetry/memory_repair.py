"""Check that bad memory rows and pages have been retired, and that spares are left."""

from preflight.backends.base.protocol import Device
from preflight.backends.base.sensors import Repairs
from preflight.core import limits, text
from preflight.core.causes import HOW_TO_RESET
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options

_FEW_SPARES_AT = {"row": limits.RETIRED_ROWS, "page": limits.RETIRED_PAGES}


def _judge(repairs: Repairs) -> Finding:
    data = repairs._asdict()
    done = "" if repairs.done is None else f"; {text.pluralize(repairs.done, repairs.unit)} retired"
    if repairs.failed:
        return failed("memory-fault", f"bad memory could not be retired{done}", data=data)
    if repairs.pending:
        summary = f"a bad {text.listed(repairs.pending)} is waiting for a reset to be retired{done}"
        fix = f"Reset the device or reboot the host, and check again. {HOW_TO_RESET}"
        return failed("memory-fault", summary, fix, data=data)
    if repairs.has_spares and (repairs.done or 0) >= _FEW_SPARES_AT[repairs.unit].value:
        fix = "The device works for now. Plan to replace the card."
        return warned("memory-fault", f"little spare memory is left{done}", fix, data=data)
    return passed(f"no repair is waiting{done}", **data)


def run(device: Device, options: Options) -> Finding:
    repairs = device.sensors.repairs()
    return _judge(repairs).with_metrics(repairs_total=repairs.done)
