"""Finds the HIP runtime and the libraries that belong to it, and calls into it."""

from __future__ import annotations

import os
from typing import Any

from preflight.backends.amd import errors
from preflight.backends.amd._ffi import ffi
from preflight.backends.base import codes, libraries
from preflight.backends.gpu.driver import Calls, GpuDriver
from preflight.core.errors import DeviceError

# PyTorch's wheels carry their own runtime, or depend on AMD's wheels.
_WHEELS = ("torch/lib", "_rocm_sdk_core/lib")
_IN_ENVIRONMENT = tuple(f"lib/python*/site-packages/{wheel}" for wheel in _WHEELS)
SEARCH = libraries.Search(
    "libamdhip64.so.7",
    other_names=("libamdhip64.so.6", "libamdhip64.so"),
    variables={
        "VIRTUAL_ENV": _IN_ENVIRONMENT,
        "CONDA_PREFIX": (*_IN_ENVIRONMENT, "lib"),
        "ROCM_PATH": ("lib",),
    },
    wheels=_WHEELS,
    folders=("/opt/rocm/lib", "/opt/rocm/core*/lib", "/opt/rocm-*/lib"),
)
_INSTALL = (
    "Install ROCm 6 or newer, or PyTorch's build for ROCm. If it is installed, set ROCM_PATH."
)
_PROPERTIES = "hipGetDevicePropertiesR0600"  # it is new in ROCm 6
_STARTING = ("hipInit", "hipGetDeviceCount", "hipSetDevice")
_CALLS = Calls(
    attribute="hipDeviceGetAttribute",
    synchronize="hipDeviceSynchronize",
    memory_info="hipMemGetInfo",
    alloc="hipMalloc",
    free="hipFree",
    upload="hipMemcpyHtoD",
    download="hipMemcpyDtoH",
    copy="hipMemcpyDtoD",
    queue_upload="hipMemcpyHtoDAsync",
    queue_download="hipMemcpyDtoHAsync",
    alloc_pinned="hipHostMalloc",
    free_pinned="hipHostFree",
    can_access_peer="hipDeviceCanAccessPeer",
    enable_peer="hipDeviceEnablePeerAccess",
    disable_peer="hipDeviceDisablePeerAccess",
    copy_peer="hipMemcpyPeer",
    create_stream="hipStreamCreateWithFlags",
    create_event="hipEventCreateWithFlags",
    record_event="hipEventRecord",
    elapsed_time="hipEventElapsedTime",
    load_module="hipModuleLoadData",
    get_function="hipModuleGetFunction",
    launch="hipModuleLaunchKernel",
)


class Hip(GpuDriver):
    """The HIP runtime. Loading it does not start it."""

    calls = _CALLS
    slow_calls = ("hipInit", "hipModuleLoadData", "hipModuleGetFunction", _CALLS.create_stream)
    attribute_prefix = "hipDeviceAttribute"
    non_blocking_flag = "hipStreamNonBlocking"
    pinned_flags = (0,)
    launch_keys = (1, 2, 3)

    def __init__(self) -> None:
        try:
            super().__init__(libraries.load(ffi, SEARCH))
        except libraries.NotLoaded as error:
            raise DeviceError("dlopen", "library-missing", str(error), fix=_INSTALL) from None
        self._function(_PROPERTIES)
        self.folder = os.path.dirname(self.library.path)

    def _too_old(self, name: str) -> DeviceError:
        message = f"{self.library.path} lacks {name}, so it is older than ROCm 6"
        return DeviceError(name, "library-missing", message, fix=_INSTALL)

    def _error(self, name: str, code: int) -> DeviceError:
        return codes.translate(errors.HIP, name, code, starting=name in _STARTING)

    def address(self, value: int) -> Any:
        return ffi.cast("void *", value)

    def name_and_target(self, device: int) -> tuple[str, str]:
        """Return a GPU's name, and its target for the compiler."""
        properties = ffi.new("hipDeviceProp_tR0600 *")
        self.call(_PROPERTIES, properties, device)
        fields = (properties.name, properties.gcnArchName)
        name, target = (ffi.string(field).decode(errors="replace") for field in fields)
        return name, target

    def load_companion(self, stem: str, *folders: str) -> libraries.Library:
        """Load a library of this runtime's own release. Raises `NotLoaded`.

        A copy from another release would load a second runtime. `folders` are relative patterns.
        """
        return libraries.load_from(ffi, self.folder, [f"{sub}{stem}.so*" for sub in ("", *folders)])

    def load_compiler(self) -> libraries.Library:
        try:
            return self.load_companion("libhiprtc")
        except libraries.NotLoaded as error:
            fix = "Install ROCm's complete HIP runtime, which includes hiprtc and comgr."
            raise DeviceError("dlopen", "library-missing", str(error), fix=fix) from None
