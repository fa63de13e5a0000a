"""Check the device's generator of uniform random numbers."""

from preflight.backends.base.protocol import Device
from preflight.checks.support import generators
from preflight.core.finding import Finding
from preflight.core.options import Options


def run(device: Device, options: Options) -> Finding:
    # Scaling by 2^-32 does not round, so the values are exact with or without FMA.
    return generators.judge(device, "uniform", options.seed, tolerance=0)
