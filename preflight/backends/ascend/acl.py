"""Calls into the ACL runtime."""

from __future__ import annotations

import os
from typing import Any

from preflight.backends.ascend import errors, paths
from preflight.backends.ascend._ffi import ffi
from preflight.backends.base import codes, libraries
from preflight.core import text
from preflight.core.errors import DeviceError
from preflight.process import watchdog

_STARTING = ("aclInit", "aclrtGetDeviceCount", "aclrtSetDevice")
_MAX_MESSAGE_LENGTH = 400
_INSTALL = "Install CANN and source its set_env.sh. If the host has no NPU, pass --device cpu."


def _load() -> libraries.Library:
    try:
        library = libraries.load(ffi, paths.ACL)
    except libraries.NotLoaded as error:
        if "libascend_hal" in str(error):
            raise DeviceError("dlopen", "driver-missing", str(error)) from None
        raise DeviceError("dlopen", "library-missing", str(error), fix=_INSTALL) from None
    # If there is no driver, set_env.sh falls back on link-time stubs, which load without error.
    for path in (library.path, libraries.mapped("libascend_hal.so")):
        if path and paths.is_stub(path):
            raise DeviceError("dlopen", "driver-missing", f"{path} is a stub, not the driver")
    return library


class Acl:
    """The ACL library. Each call has a deadline, and raises `DeviceError` if it fails."""

    def __init__(self) -> None:
        self.library = _load()
        self.root = os.environ.get("ASCEND_HOME_PATH") or paths.root_of(self.library.path)

    def call(self, name: str, *arguments: object, slow: bool = False) -> None:
        function = self.library.symbol(name)
        if function is None:
            message = f"{self.library.path} lacks {name}"
            raise DeviceError(name, "library-missing", message, fix="Install CANN 8.1 or newer.")
        self.check(name, function, *arguments, slow=slow or name in _STARTING)

    def check(self, name: str, function: Any, *arguments: object, slow: bool = False) -> None:
        """Call a function of any CANN library that returns a status."""
        if code := watchdog.call(name, function, *arguments, slow=slow):
            raise self._error(name, code)

    def get(self, kind: str, name: str, *arguments: object) -> Any:
        """Call a function that writes its result to its first argument, and return the result."""
        result = ffi.new(f"{kind} *")
        self.call(name, result, *arguments)
        return result[0]

    def malloc(self, nbytes: int, policy: str) -> int:
        address = self.get(
            "void *", "aclrtMalloc", nbytes, ffi.integer_const(f"ACL_MEM_MALLOC_{policy}")
        )
        return int(ffi.cast("uintptr_t", address))

    def text(self, name: str) -> str:
        result = watchdog.call(name, getattr(self.library.handle, name))
        return str(ffi.string(result).decode(errors="replace")) if result else ""

    def _error(self, name: str, code: int) -> DeviceError:
        # If no device is set, asking for the message adds an unrelated line about rtGetDevMsg.
        lines = self.text("aclGetRecentErrMsg").splitlines()
        message = " ".join(" ".join(line for line in lines if "rtGetDevMsg" not in line).split())
        shown = text.clip(message, _MAX_MESSAGE_LENGTH)
        error = codes.translate(errors.ACL, name, code, shown, starting=name in _STARTING)
        inner = next((known for mark, known in errors.IN_TEXT.items() if mark in message), None)
        # 561103 is also what an operator gives when its own allocation fails.
        if inner and error.cause in (codes.VAGUE, "init-failed", "library-missing"):
            error.cause, error.fix = inner.cause, inner.fix
        return error
