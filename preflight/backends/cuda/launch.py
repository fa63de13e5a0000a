"""Loads our PTX, a module at a time, and launches its kernels."""

from pathlib import Path
from typing import Any

from preflight.backends.base.units import LANES
from preflight.backends.cuda._ffi import ffi
from preflight.backends.cuda.driver import Cuda
from preflight.core.errors import Unavailable

BLOCK = 256
_MAX_BLOCKS = 4096
_OLDEST_CHIP = 50
# The kernels of units.cu that need a higher compute capability.
_CHIPS = {
    "pf_chain_fp16": 53,
    "pf_matmul_fp16": 70,
    "pf_matmul_int8": 72,
    "pf_matmul_bf16": 80,
    "pf_matmul_tf32": 80,
}


class Kernels:
    """Our kernels on one GPU. Each PTX module is loaded when it is first needed."""

    def __init__(self, cuda: Cuda, handle: int) -> None:
        self._cuda = cuda
        self._handle = handle
        self._modules: dict[str, Any] = {}
        self._functions: dict[str, Any] = {}

    def _units_module(self, kernel: str) -> str:
        chip, needed = self._cuda.chip(self._handle), _CHIPS.get(kernel, _OLDEST_CHIP)
        if chip < needed:
            raise Unavailable(f"a GPU of compute capability {chip / 10} has no such unit")
        return f"units_{needed}"

    def _function(self, kernel: str, on_units: bool) -> Any:
        if kernel not in self._functions:
            name = self._units_module(kernel) if on_units else "kernels"
            if name not in self._modules:
                image = (Path(__file__).parent / "ptx" / f"{name}.ptx").read_bytes() + b"\0"
                self._modules[name] = self._cuda.get("CUmodule", "cuModuleLoadData", image)
            self._functions[kernel] = self._cuda.get(
                "CUfunction", "cuModuleGetFunction", self._modules[name], kernel.encode()
            )
        return self._functions[kernel]

    def enqueue(self, kernel: str, args: Any) -> None:
        function = self._function(kernel, bool(args.units))
        threads = LANES if args.units else BLOCK
        blocks = args.count if args.units else min(-(-args.count // BLOCK), _MAX_BLOCKS)
        # Pass the arguments as one buffer with a size, so that the driver checks the struct's size.
        size = ffi.new("size_t *", ffi.sizeof(args[0]))
        pointer_key, size_key = (
            ffi.cast("void *", ffi.integer_const(f"CU_LAUNCH_PARAM_BUFFER_{key}_AS_INT"))
            for key in ("POINTER", "SIZE")
        )
        extra = ffi.new("void *[]", [pointer_key, args, size_key, size, ffi.NULL])
        shape = (blocks, 1, 1, threads, 1, 1)
        self._cuda.call("cuLaunchKernel", function, *shape, 0, ffi.NULL, ffi.NULL, extra)
