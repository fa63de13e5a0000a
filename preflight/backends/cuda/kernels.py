"""Loads our PTX, and launches its kernels on the whole GPU or on each SM."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from preflight.backends.base.kernels import KernelDevice, KernelUnits
from preflight.backends.base.units import UnitResults
from preflight.backends.cuda._ffi import ffi
from preflight.backends.cuda.driver import Cuda
from preflight.backends.gpu.kernels import Kernels
from preflight.core.errors import Unavailable

USUAL_SHARED_BYTES = 48 << 10  # a kernel has to ask for more
_OLDEST_CHIP = 50
# The kernels that need a higher compute capability.
_CHIPS = {
    "pf_chain_fp16": 53,
    "pf_matmul_fp16": 70,
    "pf_product_fp16": 70,
    "pf_matmul_int8": 72,
    "pf_chain_bf16": 80,
    "pf_matmul_bf16": 80,
    "pf_matmul_tf32": 80,
    "pf_product_bf16": 80,
    "pf_product_tf32": 80,
}

_PACE_STEPS = 1 << 16  # over 100 microseconds, since the GPU's timer may have a resolution of 1 us


class PtxKernels(Kernels):
    """Our kernels on one NVIDIA GPU, which its driver compiles from PTX."""

    def __init__(self, cuda: Cuda, handle: int) -> None:
        super().__init__(cuda)
        self._cuda = cuda
        self._handle = handle

    def _module_of(self, kernel: str, args: Any) -> str:
        if args.units or kernel.startswith(("pf_product", "pf_compare")):
            return f"{'units' if args.units else 'products'}_{_CHIPS.get(kernel, _OLDEST_CHIP)}"
        return "walking" if args.old.walk or args.next.walk else "kernels"

    def _image(self, module: str, kernel: str) -> bytes:
        if kernel in _CHIPS and (chip := self._cuda.chip(self._handle)) < _CHIPS[kernel]:
            raise Unavailable(f"a GPU of compute capability {chip / 10} has no such unit")
        return (Path(__file__).parent / "ptx" / f"{module}.ptx").read_bytes() + b"\0"

    def _function(self, kernel: str, args: Any) -> Any:
        function = super()._function(kernel, args)
        if args.shared_bytes > USUAL_SHARED_BYTES:
            limit = ffi.integer_const("CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES")
            self._cuda.call("cuFuncSetAttribute", function, limit, args.shared_bytes)
        return function


class Multiprocessors(KernelUnits):
    """The SMs of one GPU, as its compute units."""

    noun = "SM"
    blocks_per_unit = 4  # CUDA does not guarantee which SM runs a block
    reaches_all = True
    usual_repeats = 100  # one takes about 0.1 ms, which is too short to show a marginal unit

    def __init__(self, device: KernelDevice, cuda: Cuda, handle: int) -> None:
        super().__init__(device)
        self._cuda = cuda
        self._handle = handle
        self._count = 0

    def count(self) -> int:
        self._count = self._count or self._cuda.attribute("MULTIPROCESSOR_COUNT", self._handle)
        return self._count

    def shared_bytes(self) -> int:
        most = self._cuda.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN", self._handle)
        return max(most, USUAL_SHARED_BYTES)

    def time_equal_work(self) -> UnitResults:
        """Each block takes all the shared memory, so that it has its SM to itself."""
        fields = {"steps": _PACE_STEPS, "shared_bytes": self.shared_bytes()}
        return self._run_blocks("pace", 3, np.uint64, (), **fields)
