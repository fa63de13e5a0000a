"""Builds one file of the shared kernels for a device, and launches them."""

import contextlib
from pathlib import Path
from typing import Any

from preflight.backends.base.sources import flattened
from preflight.backends.base.units import LANES
from preflight.backends.opencl._ffi import ffi
from preflight.backends.opencl.api import OpenCl
from preflight.core import text
from preflight.core.errors import DeviceError, Unavailable

GROUP = 64  # always the same, since some drivers compile a kernel again for each size
NO_EVENTS = (0, ffi.NULL, ffi.NULL)
_MAX_GROUPS = 1 << 14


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
