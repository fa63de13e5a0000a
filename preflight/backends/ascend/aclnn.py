"""Launches aclnn operators: describe the arguments, size the workspace, run, and wait."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from preflight.backends.ascend import errors, paths
from preflight.backends.ascend._ffi import ffi
from preflight.backends.ascend.acl import Acl
from preflight.backends.base import libraries
from preflight.backends.base.protocol import Device, Tensor
from preflight.core.errors import DeviceError
from preflight.process import watchdog

# NumPy has no bfloat16, so such tensors are held as uint16.
_TYPES = {
    "float32": "ACL_FLOAT",
    "float16": "ACL_FLOAT16",
    "uint16": "ACL_BF16",
    "int32": "ACL_INT32",
    "bool": "ACL_BOOL",
}
_MAX_KEPT = 32 << 20


class Scalar(NamedTuple):
    """An operator argument that is passed as an aclScalar."""

    value: float


class Axes(NamedTuple):
    """An operator argument that is passed as an aclIntArray."""

    axes: tuple[int, ...]


def data_type(dtype: np.dtype[Any]) -> int:
    """Convert a NumPy type to ACL's."""
    return int(ffi.integer_const(_TYPES[dtype.name]))


@functools.cache
def _open(path: str) -> libraries.Library | OSError:
    try:
        return libraries.Library(ffi, libraries.open_file(ffi, path), path, "CANN")
    except OSError as error:
        return error


@functools.cache
def library_with(root: str, symbol: str) -> libraries.Library:
    """Find the CANN library that has a symbol. They are large, so each is opened only if needed."""
    is_operator = symbol.startswith("aclnn")
    files = paths.operator_libraries(root) if is_operator else [f"{root}/lib64/libnnopbase.so"]
    problems = []
    for library in map(_open, files):
        if isinstance(library, OSError):
            problems.append(str(library))
        elif library.symbol(symbol):
            return library
    message = "; ".join([f"no library in {root}/lib64 has {symbol}", *problems[:1]])
    raise DeviceError(symbol, "library-missing", message, fix=errors.OPERATORS)


class Scratch:
    """Device memory that is reused, since allocating it is slow."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._address = self._size = 0

    def of(self, nbytes: int) -> int:
        """Return the address of at least `nbytes`, which is valid until the next call."""
        if nbytes > self._size:
            self.release()
            self._address, self._size = self._device.alloc(nbytes), nbytes
        return self._address if nbytes else 0

    def trim(self) -> None:
        """Free a large block, so that the memory test can cover it."""
        if self._size > _MAX_KEPT:
            self.release()

    def release(self) -> None:
        if self._size:
            self._size = 0
            self._device.free(self._address)


class Operators:
    """Runs aclnn operators on one stream."""

    def __init__(self, acl: Acl, device: Device, stream: Any) -> None:
        self._acl = acl
        self.workspace = Scratch(device)
        self._stream = stream
        self._has_run: set[str] = set()
        self._is_queued = False

    def _function(self, name: str) -> Any:
        return library_with(self._acl.root, name).symbol(name)

    def has(self, operator: str) -> bool:
        try:
            self._function(f"aclnn{operator}")
        except DeviceError:
            return False
        return True

    def _describe(self, argument: object) -> tuple[str, tuple[object, ...]] | None:
        """Return the kind of descriptor that an argument needs, and how to create it."""
        if isinstance(argument, Scalar):
            return "Scalar", (ffi.new("float *", argument.value), data_type(np.dtype(np.float32)))
        if isinstance(argument, Axes):
            return "IntArray", (ffi.new("int64_t[]", argument.axes), len(argument.axes))
        if not isinstance(argument, Tensor):
            return None
        shape, rank = ffi.new("int64_t[]", argument.shape), len(argument.shape)
        steps = ffi.new("int64_t[]", [math.prod(argument.shape[i + 1 :]) for i in range(rank)])
        layout = (data_type(argument.dtype), steps, 0, ffi.integer_const("ACL_FORMAT_ND"))
        return "Tensor", (shape, rank, *layout, shape, rank, ffi.cast("void *", argument.address))

    def _create(self, kind: str, parts: tuple[object, ...]) -> Any:
        name = f"aclCreate{kind}"
        descriptor = watchdog.call(name, self._function(name), *parts, on_device=False)
        if not descriptor:
            raise DeviceError(name, "driver-error", f"{name} returned NULL")
        return descriptor

    def _call(self, name: str, *arguments: object, slow: bool = False) -> None:
        self._acl.check(name, self._function(name), *arguments, slow=slow)

    def run(self, operator: str, *arguments: object, wait: bool = True, times: int = 1) -> None:
        """Run `aclnn<operator>`. Without `wait` it may only be queued."""
        # Keep these alive until the end, since a descriptor may point into their memory.
        recipes = [self._describe(argument) for argument in arguments]
        values = [
            self._create(*recipe) if recipe else raw for recipe, raw in zip(recipes, arguments)
        ]
        try:
            for _ in range(times):
                self._launch(operator, values)
            if wait:
                self.wait()
                self.workspace.trim()
        finally:  # safe even after a device error, since descriptors are in host memory
            for recipe, descriptor in zip(recipes, values):
                if recipe:
                    self._call(f"aclDestroy{recipe[0]}", descriptor)

    def _launch(self, operator: str, values: list[object]) -> None:
        name, is_first = f"aclnn{operator}", operator not in self._has_run
        size, executor = ffi.new("uint64_t *"), ffi.new("aclOpExecutor **")
        # An operator's first use reads its binaries from disk.
        self._call(f"{name}GetWorkspaceSize", *values, size, executor, slow=is_first)
        workspace = ffi.cast("void *", self.workspace.of(size[0]))
        self._call(name, workspace, size[0], executor[0], self._stream, slow=is_first)
        self._is_queued = True
        if is_first:  # a kernel that runs on the chip's AI CPU is loaded only now
            self._has_run.add(operator)
            self.wait(slow=True)

    def wait(self, slow: bool = False) -> None:
        """Wait for what is queued. Neither a copy nor `aclrtFree` does that by itself."""
        if self._is_queued:
            self._is_queued = False
            self._acl.call("aclrtSynchronizeStream", self._stream, slow=slow)
