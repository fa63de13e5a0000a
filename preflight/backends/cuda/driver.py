"""Calls into libcuda."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import Any

from preflight.backends.base import codes, libraries
from preflight.backends.base.sensors import if_readable
from preflight.backends.cuda import errors, nvml
from preflight.backends.cuda._ffi import ffi
from preflight.core.errors import DeviceError
from preflight.process import watchdog

# A job finds the driver only through the loader, so do not search anywhere else.
SEARCH = libraries.Search("libcuda.so.1")

_STARTING = ("cuInit", "cuDeviceGetCount", "cuDevicePrimaryCtxRetain")
_SLOW = ("cuInit", "cuDevicePrimaryCtxRetain", "cuModuleLoadData")
_SYSTEM_NOT_READY = 802
_ATTEST = "Attest the GPUs, and then set them ready: nvidia-smi conf-compute -srs 1"


class Cuda:
    """The CUDA driver library. Each call has a deadline, and raises `DeviceError` if it fails."""

    def __init__(self) -> None:
        try:
            self.library = libraries.load(ffi, SEARCH)
        except libraries.NotLoaded as error:
            raise DeviceError("dlopen", "driver-missing", str(error)) from None

    def call(self, name: str, *arguments: object) -> None:
        function = self.library.symbol(name)
        if function is None:
            message = f"{self.library.path} lacks {name}, so it is older than R470"
            raise DeviceError(name, "driver-mismatch", message, fix="Upgrade the NVIDIA driver.")
        if code := watchdog.call(name, function, *arguments, slow=name in _SLOW):
            message = self._message(code)
            error = codes.translate(errors.DRIVER, name, code, message, starting=name in _STARTING)
            if code == _SYSTEM_NOT_READY and if_readable(nvml.awaits_attestation):
                error.text = "confidential computing is on, and the GPUs have not been set ready"
                error.fix = _ATTEST
            raise error

    def get(self, kind: str, name: str, *arguments: object) -> Any:
        """Call a function that writes its result to its first argument, and return the result."""
        result = ffi.new(f"{kind} *")
        self.call(name, result, *arguments)
        return result[0]

    def text(self, name: str, device: int) -> str:
        buffer = ffi.new("char[256]")
        self.call(name, buffer, len(buffer) - 1, device)
        return str(ffi.string(buffer).decode(errors="replace"))

    def attribute(self, name: str, device: int) -> int:
        which = ffi.integer_const(f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self.get("int", "cuDeviceGetAttribute", which, device))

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


class Clock:
    """Times work on the GPU's own clock, which a busy host does not disturb."""

    def __init__(self, cuda: Cuda) -> None:
        self._cuda = cuda
        self._start, self._end = (cuda.get("CUevent", "cuEventCreate", 0) for _ in range(2))

    def start(self, stream: Any, work: Callable[[], None]) -> Callable[[], float]:
        """Time what `work` queues on the stream. The returned function waits for its seconds."""
        self._cuda.call("cuEventRecord", self._start, stream)
        work()
        self._cuda.call("cuEventRecord", self._end, stream)
        return self._seconds

    def _seconds(self) -> float:
        self._cuda.call("cuCtxSynchronize")
        return float(self._cuda.get("float", "cuEventElapsedTime", self._start, self._end)) / 1000
