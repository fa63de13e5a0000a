"""What CUDA reports about the speed of a GPU's memory and links."""

from __future__ import annotations

import contextlib

from preflight.backends.base.copies import Copies
from preflight.backends.cuda._ffi import ffi
from preflight.backends.gpu.copies import GpuCopies
from preflight.core.errors import DeviceError


class CudaCopies(GpuCopies):
    """The copy operations of one NVIDIA GPU."""

    def rated(self) -> float | None:
        # Some integrated GPUs report a transfer rate where the others report a clock.
        if self._driver.attribute("INTEGRATED", self._handle):
            return None
        with contextlib.suppress(DeviceError):  # the clock's attribute is deprecated
            kilohertz = self._driver.attribute("MEMORY_CLOCK_RATE", self._handle)
            bits = self._driver.attribute("GLOBAL_MEMORY_BUS_WIDTH", self._handle)
            return 2 * 1000 * kilohertz * bits / 8 or None  # two transfers a cycle
        return None

    def has_own_link(self, peer: Copies) -> bool:
        """Only NVLink carries atomic operations."""
        assert isinstance(peer, CudaCopies)
        atomics = ffi.integer_const("CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED")
        ends = (self._handle, peer._handle)
        return bool(self._driver.get("cuDeviceGetP2PAttribute", atomics, *ends))
