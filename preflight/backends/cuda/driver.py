"""Calls into libcuda."""

from __future__ import annotations

import uuid

from preflight.backends.base import codes, libraries
from preflight.backends.base.sensors import if_readable
from preflight.backends.cuda import errors, nvml
from preflight.backends.cuda._ffi import ffi
from preflight.backends.gpu.driver import Calls, GpuDriver
from preflight.core.errors import DeviceError
from preflight.process import watchdog

# A job finds the driver only through the loader, so do not search anywhere else.
SEARCH = libraries.Search("libcuda.so.1")

_STARTING = ("cuInit", "cuDeviceGetCount", "cuDevicePrimaryCtxRetain")
_SYSTEM_NOT_READY = 802
_ATTEST = "Attest the GPUs, and then set them ready: nvidia-smi conf-compute -srs 1"


_CALLS = Calls(
    attribute="cuDeviceGetAttribute",
    synchronize="cuCtxSynchronize",
    memory_info="cuMemGetInfo_v2",
    alloc="cuMemAlloc_v2",
    free="cuMemFree_v2",
    upload="cuMemcpyHtoD_v2",
    download="cuMemcpyDtoH_v2",
    copy="cuMemcpyDtoD_v2",
    queue_upload="cuMemcpyHtoDAsync_v2",
    queue_download="cuMemcpyDtoHAsync_v2",
    alloc_pinned="cuMemAllocHost_v2",
    free_pinned="cuMemFreeHost",
    can_access_peer="cuDeviceCanAccessPeer",
    enable_peer="cuCtxEnablePeerAccess",
    disable_peer="cuCtxDisablePeerAccess",
    copy_peer="cuMemcpyPeer",
    create_stream="cuStreamCreate",
    create_event="cuEventCreate",
    record_event="cuEventRecord",
    elapsed_time="cuEventElapsedTime",
    load_module="cuModuleLoadData",
    get_function="cuModuleGetFunction",
    launch="cuLaunchKernel",
)


class Cuda(GpuDriver):
    """The CUDA driver library."""

    calls = _CALLS
    slow_calls = ("cuInit", "cuDevicePrimaryCtxRetain", "cuModuleLoadData")
    attribute_prefix = "CU_DEVICE_ATTRIBUTE_"
    non_blocking_flag = "CU_STREAM_NON_BLOCKING"
    launch_keys = (
        ffi.integer_const("CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT"),
        ffi.integer_const("CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT"),
        0,
    )

    def __init__(self) -> None:
        try:
            super().__init__(libraries.load(ffi, SEARCH))
        except libraries.NotLoaded as error:
            raise DeviceError("dlopen", "driver-missing", str(error)) from None

    def _too_old(self, name: str) -> DeviceError:
        message = f"{self.library.path} lacks {name}, so it is older than R470"
        return DeviceError(name, "driver-mismatch", message, fix="Upgrade the NVIDIA driver.")

    def _error(self, name: str, code: int) -> DeviceError:
        message = self._message(code)
        error = codes.translate(errors.DRIVER, name, code, message, starting=name in _STARTING)
        if code == _SYSTEM_NOT_READY and if_readable(nvml.awaits_attestation):
            error.text = "confidential computing is on, and the GPUs have not been set ready"
            error.fix = _ATTEST
        return error

    def chip(self, device: int) -> int:
        """Return the compute capability as one number: 90 for 9.0."""
        major, minor = (
            self.attribute(f"COMPUTE_CAPABILITY_{part}", device) for part in ("MAJOR", "MINOR")
        )
        return 10 * major + minor

    def uuid(self, device: int) -> str:
        result = ffi.new("CUuuid *")
        self.call("cuDeviceGetUuid_v2", result, device)
        return str(uuid.UUID(bytes=bytes(ffi.buffer(result))))

    def _message(self, code: int) -> str:
        result = ffi.new("const char **")
        describe = self.library.symbol("cuGetErrorString")
        with watchdog.guard("cuGetErrorString", on_device=False):
            known = describe is not None and describe(code, result) == 0 and result[0]
        return str(ffi.string(result[0]).decode(errors="replace")) if known else ""
