"""The toolkit has operator binaries for this chip. Without them only the first operator fails."""

from __future__ import annotations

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
    # A warning, since layouts change between releases. `init` proves it by running one.
    fix = "Install the toolkit's operator package for this chip and release."
    return warned(
        "library-missing", f"{folder} has no operators for {chip}", fix, data={"folder": folder}
    )
