"""Loads modules of our kernels on a GPU, and launches the kernels."""

from __future__ import annotations

import abc
from typing import Any

from preflight.backends.base.units import LANES
from preflight.backends.gpu.driver import GpuDriver

BLOCK = 256
_MAX_BLOCKS = 4096


class Kernels(abc.ABC):
    """Our kernels on one GPU. Each module is loaded when it is first needed."""

    def __init__(self, driver: GpuDriver) -> None:
        self._driver = driver
        self._modules: dict[str, Any] = {}
        self._functions: dict[tuple[str, str], Any] = {}

    @abc.abstractmethod
    def _module_of(self, kernel: str, args: Any) -> str:
        """Name the module that has a kernel."""

    @abc.abstractmethod
    def _image(self, module: str, kernel: str) -> bytes:
        """Return a module's code. Raises `Unavailable` if the GPU cannot run the kernel."""

    def _function(self, kernel: str, args: Any) -> Any:
        driver, name = self._driver, self._module_of(kernel, args)
        if name not in self._modules:
            self._modules[name] = driver.get(driver.calls.load_module, self._image(name, kernel))
        if (name, kernel) not in self._functions:
            found = driver.get(driver.calls.get_function, self._modules[name], kernel.encode())
            self._functions[name, kernel] = found
        return self._functions[name, kernel]

    def enqueue(self, kernel: str, args: Any, stream: Any = None) -> None:
        driver, ffi = self._driver, self._driver.ffi
        function = self._function(kernel, args)
        threads = LANES if args.units else BLOCK
        blocks = args.count if args.units else min(-(-args.count // BLOCK), _MAX_BLOCKS)
        # Pass the arguments as one buffer with a size, so that the driver checks the struct's size.
        size = ffi.new("size_t *", ffi.sizeof(args[0]))
        pointer_key, size_key, end = (ffi.cast("void *", key) for key in driver.launch_keys)
        extra = ffi.new("void *[]", [pointer_key, args, size_key, size, end])
        shape = (blocks, 1, 1, threads, 1, 1, args.shared_bytes)
        driver.call(driver.calls.launch, function, *shape, stream or ffi.NULL, ffi.NULL, extra)
