"""Check for uncorrectable ECC errors since the driver started. Older errors are only reported."""

from preflight.backends.base.protocol import Device
from preflight.backends.base.sensors import Ecc
from preflight.core import limits, text
from preflight.core.causes import HOW_TO_RESET
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options

_WATCH = (
    "The device works for now. When it is idle, test its memory with `preflight --level standard`."
)


def _judge(ecc: Ecc) -> Finding:
    data = ecc._asdict()
    if ecc.uncorrectable:
        errors = text.pluralize(ecc.uncorrectable, "uncorrectable ECC error")
        fix = (
            "Reset the device, which retires the bad memory. If errors return, replace the card. "
            f"{HOW_TO_RESET}"
        )
        if ecc.outlasts_reset:
            fix = (
                "Reboot the host, which also clears this count. If errors return, replace the card."
            )
        return failed("memory-fault", f"{errors} since the driver started", fix, data=data)
    if ecc.worn_out:
        summary = "its lifetime count of SRAM errors is above the vendor's limit"
        fix = (
            "Take the device out of service, and ask the vendor to replace the card (RMA). "
            "`preflight --bundle ticket.zip` collects the evidence."
        )
        return failed("memory-fault", summary, fix, data=data)
    if (ecc.correctable or 0) > limits.MAX_CORRECTED_ECC.value:
        summary = f"{ecc.correctable} corrected ECC errors since the driver started"
        return warned("memory-fault", summary, _WATCH, data=data)
    earlier = (
        f"; {ecc.lifetime_uncorrectable} in its lifetime" if ecc.lifetime_uncorrectable else ""
    )
    return passed(f"no uncorrectable error since the driver started{earlier}", **data)


def run(device: Device, options: Options) -> Finding:
    ecc = device.sensors.ecc()
    if not ecc.enabled:
        raise Unavailable("ECC is off")
    return _judge(ecc).with_metrics(
        corrected_errors_total=ecc.correctable,
        lifetime_uncorrectable_errors_total=ecc.lifetime_uncorrectable,
    )
