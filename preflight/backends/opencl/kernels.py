"""Builds the shared kernels for a device, and launches them."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

from preflight.backends.base.gemm import Format
from preflight.backends.base.kernels import KernelDevice, KernelUnits, flattened
from preflight.backends.base.protocol import Array
from preflight.backends.base.units import LANES, Chain, InjectedFault, UnitResults, Units
from preflight.backends.opencl._ffi import ffi
from preflight.backends.opencl.api import OpenCl, constant
from preflight.core import text
from preflight.core.errors import DeviceError, Unavailable

GROUP = 64  # always the same, since some drivers compile a kernel again for each size
NO_EVENTS = (0, ffi.NULL, ffi.NULL)
_MAX_GROUPS = 1 << 14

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


class Program:
    """Our kernels, compiled for one device."""

    def __init__(self, cl: OpenCl, context: Any, device: Any, queue: Any, name: str) -> None:
        self._cl = cl
        self._device = device
        self._queue = queue
        self._kernels: dict[str, tuple[Any, int]] = {}
        source = ffi.new("char[]", flattened(Path(__file__).with_name(f"{name}.cl")).encode())
        self._program = cl.create("clCreateProgramWithSource", context, 1, [source], ffi.NULL)
        try:
            options = (b"-cl-std=CL1.2", ffi.NULL, ffi.NULL)
            cl.call("clBuildProgram", self._program, 1, [device], *options, slow=True)
        except DeviceError as error:
            with contextlib.suppress(DeviceError):
                subject = (self._program, device)
                log = cl.text("clGetProgramBuildInfo", *subject, what="PROGRAM_BUILD_LOG")
                error.text = text.clip(log, 300)
            raise

    def _create(self, name: str) -> tuple[Any, int]:
        kernel = self._cl.create("clCreateKernel", self._program, name.encode())
        query = ("size_t[1]", "clGetKernelWorkGroupInfo", kernel, self._device)
        return kernel, self._cl.info(*query, what="KERNEL_WORK_GROUP_SIZE")[0]

    def launch(self, name: str, buffers: list[Any], args: Any) -> None:
        is_first = name not in self._kernels  # some drivers compile a kernel at its first launch
        if is_first:
            self._kernels[name] = self._create(name)
        kernel, largest_group = self._kernels[name]
        out, a, b, *units = (ffi.new("cl_mem *", each) for each in buffers)
        for index, value in enumerate([out, a, b, args, *units]):
            self._cl.call(
                "clSetKernelArg", kernel, index, ffi.sizeof(ffi.typeof(value).item), value
            )
        if units and largest_group < LANES:
            raise Unavailable(f"its work-groups have fewer than {LANES} threads")
        if units:
            self._cl.call("clSetKernelArg", kernel, index + 1, args.shared_bytes, ffi.NULL)
            group, groups = LANES, args.count
        else:
            group = min(largest_group, GROUP)
            groups = min(-(-args.count // group), _MAX_GROUPS)
        shape = (1, ffi.NULL, [group * groups], [group])
        launch = (self._queue, kernel, *shape, *NO_EVENTS)
        self._cl.call("clEnqueueNDRangeKernel", *launch, slow=is_first)
        self._cl.call("clFinish", self._queue, slow=is_first)

    def release(self) -> None:
        for kernel, _ in self._kernels.values():
            self._cl.call("clReleaseKernel", kernel)
        self._cl.call("clReleaseProgram", self._program)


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
