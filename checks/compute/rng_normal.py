"""Check the device's generator of normal random numbers."""

from preflight.backends.base.protocol import Device
from preflight.checks.support import generators
from preflight.core.finding import Finding
from preflight.core.options import Options


def run(device: Device, options: Options) -> Finding:
    # Devices use a fast sine and cosine, so their normals are close to the host's, not equal.
    return generators.judge(device, "normal", options.seed, tolerance=1e-3)
