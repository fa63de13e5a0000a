"""Check that every accelerator on the PCI bus is bound to its vendor's driver."""

from preflight.backends.base.installation import DriverStatus, Installation
from preflight.core import text
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options
from preflight.host import processes


def run(installation: Installation, status: DriverStatus, options: Options) -> Finding:
    functions = installation.functions()
    if not functions:
        raise Unavailable("the PCI bus shows no accelerator")
    unusable = [function for function in functions if not function.usable]
    if not unusable:
        return passed(
            f"{text.pluralize(len(functions), 'accelerator')} on the PCI bus, with a driver"
        )
    has_all = status.wants_all and installation.visibility().value is None
    if status.devices and (processes.may_be_in_container() or not has_all):
        raise Unavailable("the job has only some devices, and those have their driver")
    holder = (
        f"is bound to the driver {unusable[0].driver}" if unusable[0].driver else "has no driver"
    )
    more = f", and {len(unusable) - 1} more cannot be used" if len(unusable) > 1 else ""
    summary = f"the accelerator at {unusable[0].address} {holder}{more}"
    fix = (
        "Install and load the vendor's kernel module for the running kernel, and blacklist any "
        "other driver for the device. `lspci -k` shows the driver in use. If the module is "
        "loaded, the kernel log (`sudo dmesg`) says why it rejected the device."
    )
    report = failed if status.failure_cause else warned
    return report("driver-missing", summary, fix, data={"addresses": [f.address for f in unusable]})
