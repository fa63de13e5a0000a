"""Calls into libOpenCL, and translates its error codes."""

from __future__ import annotations

from typing import Any

from preflight.backends.base import codes, libraries
from preflight.backends.opencl._ffi import ffi
from preflight.core.errors import DeviceError
from preflight.process import watchdog

_SEARCH = libraries.Search(
    "libOpenCL.so.1",
    variables={"ROCM_PATH": ("lib",), "CONDA_PREFIX": ("lib",)},
    folders=("/opt/rocm/lib", "/usr/local/cuda/lib64"),
)
_INSTALL = "Install the ICD loader (ocl-icd-libopencl1 in Debian), and the vendor's OpenCL driver."
_STARTING = ("clGetPlatformIDs", "clGetDeviceIDs", "clCreateContext", "clCreateCommandQueue")
_MAX_TEXT_LENGTH = 1 << 16

NO_DEVICE = (
    "Give the job its devices (/dev/dri, /dev/kfd, and the group `render`). PoCL also finds no "
    "device if it cannot write its cache. In that case, set POCL_CACHE_DIR."
)

ERRORS = codes.table(
    "CL_",
    {
        -1: ("DEVICE_NOT_FOUND", "no-device", NO_DEVICE),
        -2: ("DEVICE_NOT_AVAILABLE", "device-occupied"),
        -3: ("COMPILER_NOT_AVAILABLE", "library-missing", "Install the driver's OpenCL compiler."),
        -4: ("MEM_OBJECT_ALLOCATION_FAILURE", "out-of-memory"),
        # Drivers give these for a full device and for a faulting kernel alike.
        -5: ("OUT_OF_RESOURCES", codes.VAGUE),
        -14: ("EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST", codes.VAGUE),
        -6: ("OUT_OF_HOST_MEMORY", "out-of-memory", "Free some of the host's memory."),
        -11: ("BUILD_PROGRAM_FAILURE", "arch-unsupported", "Install a driver with OpenCL C 1.2."),
        -30: ("INVALID_VALUE",),
        -36: ("INVALID_COMMAND_QUEUE",),
        -54: ("INVALID_WORK_GROUP_SIZE",),
        -61: ("INVALID_BUFFER_SIZE", "out-of-memory"),
        -1001: (
            "PLATFORM_NOT_FOUND_KHR",
            "driver-missing",
            "Install the vendor's OpenCL driver, which puts a file in /etc/OpenCL/vendors.",
        ),
    },
)


def constant(name: str) -> int:
    return int(ffi.integer_const(f"CL_{name}"))


def _check(name: str, code: int) -> None:
    if code:
        raise codes.translate(ERRORS, name, code, starting=name in _STARTING)


class OpenCl:
    """The OpenCL library. Each call has a deadline, and raises `DeviceError` if it fails."""

    def __init__(self) -> None:
        try:
            self.library = libraries.load(ffi, _SEARCH)
        except libraries.NotLoaded as error:
            raise DeviceError("dlopen", "library-missing", str(error), fix=_INSTALL) from None
        # Other processes always share a CPU, so its calls may be slow, and a stall is no device
        # hang.
        self.on_cpu = False

    def _invoke(self, name: str, arguments: tuple[object, ...], slow: bool) -> Any:
        function = self.library.symbol(name)
        if function is None:
            message = f"{self.library.path} lacks {name}, so it is older than OpenCL 1.2"
            raise DeviceError(name, "library-missing", message, fix=_INSTALL)
        slow = slow or self.on_cpu or name in _STARTING
        return watchdog.call(name, function, *arguments, slow=slow, on_device=not self.on_cpu)

    def call(self, name: str, *arguments: object, slow: bool = False) -> None:
        _check(name, self._invoke(name, arguments, slow))

    def create(self, name: str, *arguments: object) -> Any:
        """Call a function that returns an object, and puts its status in the last argument."""
        status = ffi.new("cl_int *")
        made = self._invoke(name, (*arguments, status), slow=False)
        _check(name, status[0])
        return made

    def listed(self, kind: str, name: str, *arguments: object) -> list[Any]:
        """Call a function that lists objects: once for the count, then for the objects."""
        count = ffi.new("cl_uint *")
        self.call(name, *arguments, 0, ffi.NULL, count)
        found = ffi.new(f"{kind}[]", count[0])
        if count[0]:
            self.call(name, *arguments, count[0], found, ffi.NULL)
        return list(found)

    def info(self, kind: str, name: str, *subject: object, what: str) -> Any:
        """Run a clGet*Info query. `kind` is the C array type of the result."""
        value = ffi.new(kind)
        self.call(name, *subject, constant(what), ffi.sizeof(value), value, ffi.NULL)
        return value

    def text(self, name: str, *subject: object, what: str) -> str:
        value = self.info(f"char[{_MAX_TEXT_LENGTH}]", name, *subject, what=what)
        return str(ffi.string(value).decode(errors="replace").strip())

    def of_device(self, device: Any, kind: str, what: str) -> Any:
        return self.info(kind, "clGetDeviceInfo", device, what=f"DEVICE_{what}")

    def extension(self, device: Any, kind: str, what: str) -> Any:
        """Run an optional device query. Return None if the driver does not support it."""
        try:
            return self.of_device(device, kind, what)
        except DeviceError:
            return None

    def uses_host_memory(self, device: Any) -> bool:
        """Tell whether the device is a CPU or an integrated GPU."""
        is_unified = self.extension(device, "cl_uint[1]", "HOST_UNIFIED_MEMORY")
        return self.is_cpu(device) or bool(is_unified and is_unified[0])

    def is_cpu(self, device: Any) -> bool:
        kinds = self.of_device(device, "cl_ulong[1]", "TYPE")[0]
        return bool(kinds & constant("DEVICE_TYPE_CPU") and not kinds & constant("DEVICE_TYPE_GPU"))
