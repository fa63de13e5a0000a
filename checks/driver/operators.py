"""Check that the toolkit has operator binaries for this chip.

If they are missing, the driver starts normally, and the job fails at its first operator.
"""

from preflight.backends.base.installation import DriverStatus, Installation
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding, passed, warned
from preflight.core.options import Options


def run(installation: Installation, status: DriverStatus, options: Options) -> Finding:
    if not status.devices:
        raise Unavailable("the chip is not known")
    chip = status.devices[0].name
    folder, is_there = installation.operator_package(chip)
    if is_there:
        return passed(f"{folder} has the operators of {chip}", folder=folder)
    # Only warn, since the layout changes between releases. `init` runs an operator to be sure.
    fix = "Install the toolkit's operator package for this chip and release."
    return warned(
        "library-missing", f"{folder} has no operators for {chip}", fix, data={"folder": folder}
    )
