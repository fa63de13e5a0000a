"""The SMs of one GPU, as its compute units."""

from __future__ import annotations

import numpy as np

from preflight.backends.base.kernel_units import KernelUnits
from preflight.backends.base.kernels import KernelDevice
from preflight.backends.base.units import UnitResults
from preflight.backends.cuda.driver import Cuda
from preflight.backends.cuda.launch import USUAL_SHARED_BYTES

_PACE_STEPS = 1 << 16  # over 100 microseconds, since the GPU's timer may have a resolution of 1 us


class Multiprocessors(KernelUnits):
    noun = "SM"
    blocks_per_unit = 4  # CUDA does not guarantee which SM runs a block
    reaches_all = True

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
