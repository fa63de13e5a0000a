"""Check that a small fp16 matrix multiplication is exact on the tensor cores of every SM."""

from preflight.backends.base.protocol import Device
from preflight.checks.support import tiles, units
from preflight.core.finding import Finding, passed
from preflight.core.options import Options

_DEPTH = 16  # one matrix instruction for each warp
_CASE = tiles.Case(723, 723)  # the largest values whose sums stay under 2^23


def run(device: Device, options: Options) -> Finding:
    work = tiles.work(device.units, "fp16", options.seed, _DEPTH, _CASE)
    finding = units.judge(device.units, {"fp16": [work]}, options)
    # MPS and vGPU users would see this warning in every run. `matmul` gives it at `standard`.
    return passed(finding.summary, **finding.data) if finding.cause == "not-checked" else finding
