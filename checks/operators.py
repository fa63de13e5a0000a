"""The toolkit has operator binaries for this chip. Without them only the first operator fails."""

from __future__ import annotations

from preflight.backends.setup import Setup, Standing
from preflight.errors import Unavailable
from preflight.finding import Finding, passed, warned
from preflight.options import Options


def run(setup: Setup, standing: Standing, options: Options) -> Finding:
    if not standing.devices:
        raise Unavailable("the chip is not known")
    chip = standing.devices[0].name
    folder, is_there = setup.operator_package(chip)
    if is_there:
        return passed(f"{folder} has the operators of {chip}", folder=folder)
    # A warning, since layouts change between releases. `init` proves it by running one.
    fix = "Install the toolkit's operator package for this chip and release."
    return warned(
        "library-missing", f"{folder} has no operators for {chip}", fix, data={"folder": folder}
    )
