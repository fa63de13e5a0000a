"""Runs the chains in work-groups. OpenCL does not say where those run, so they stand for units."""

from __future__ import annotations

from typing import Any

from preflight.backends.base.formats import Format
from preflight.backends.base.kernel_units import KernelUnits
from preflight.backends.base.kernels import KernelDevice
from preflight.backends.base.protocol import Array
from preflight.backends.base.units import Chain, InjectedFault, UnitResults, Units
from preflight.backends.opencl.api import OpenCl, constant
from preflight.core.errors import Unavailable

_GROUPS_PER_UNIT = 4
_MAX_SHARED_BYTES = 256 << 10  # a CPU offers far more than its nearest caches hold
_RESERVED_BYTES = 1 << 10  # some drivers keep arguments in local memory
# The arithmetic tests that need an optional feature of OpenCL: (precision, features).
_NEEDS = {
    "fp32": ("SINGLE", ("ROUND_TO_NEAREST", "FMA")),
    "fp32_range": ("SINGLE", ("ROUND_TO_NEAREST", "DENORM", "INF_NAN")),
    "conversions": ("SINGLE", ("ROUND_TO_NEAREST", "DENORM")),
    "fp64": ("DOUBLE", ("FMA",)),
    "fp64_range": ("DOUBLE", ("DENORM", "INF_NAN")),
}


class WorkGroups(KernelUnits):
    """Work-groups are treated as units, because OpenCL does not report where they run."""

    noun = "work-group"
    left_out = ("fp16", "bf16", "registers", "shuffles")  # OpenCL 1.2 does not support these

    def __init__(self, device: KernelDevice, cl: OpenCl, handle: Any) -> None:
        super().__init__(device)
        self._cl = cl
        self._handle = handle

    def count(self) -> int:
        units = self._cl.of_device(self._handle, "cl_uint[1]", "MAX_COMPUTE_UNITS")[0]
        return int(max(units, 1) * _GROUPS_PER_UNIT)

    def shared_bytes(self) -> int:
        local = self._cl.of_device(self._handle, "cl_ulong[1]", "LOCAL_MEM_SIZE")[0]
        return int(min(local - _RESERVED_BYTES, _MAX_SHARED_BYTES))

    def chain(
        self, kind: Chain, seed: int, steps: int, repeats: int, fault: InjectedFault | None = None
    ) -> UnitResults:
        if kind in _NEEDS:
            precision, features = _NEEDS[kind]
            config = self._cl.extension(self._handle, "cl_ulong[1]", f"{precision}_FP_CONFIG")
            if not (config and all(config[0] & constant(f"FP_{name}") for name in features)):
                raise Unavailable("the device does not guarantee this arithmetic")
        return super().chain(kind, seed, steps, repeats, fault)

    def multiply(self, form: Format, a: Array, b: Array, repeats: int) -> UnitResults:
        return Units.multiply(self, form, a, b, repeats)
