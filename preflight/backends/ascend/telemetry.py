"""An NPU's address, memory and processes, from DCMI. No context is needed."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

from preflight.backends.ascend import dcmi
from preflight.backends.ascend._ffi import ffi
from preflight.backends.base.types import Holder
from preflight.core.errors import Unavailable

_MIB = 1 << 20
# Allocate extra space: newer drivers write longer structs and lists, and the calls take no size.
_STRUCT_ROOM = 8
_PROCESS_ROOM = 1024


class Telemetry:
    """DCMI's view of one chip."""

    def __init__(self, chip: int | dcmi.Place) -> None:
        """Take a place, or a logic id from before ASCEND_RT_VISIBLE_DEVICES is applied."""
        self._chip = chip

    @functools.cached_property
    def place(self) -> dcmi.Place:
        return dcmi.place_of(self._chip) if isinstance(self._chip, int) else self._chip

    def call(self, query: str, *arguments: object) -> None:
        dcmi.call(query, *self.place, *arguments)

    def read(self, query: str, kind: str, *arguments: object) -> Any:
        """Run a query that writes its result to its last argument, and return the result."""
        room = ffi.new(f"{kind}[]", _STRUCT_ROOM)
        self.call(query, *arguments, room)
        # An item of an array does not keep the array alive, but a copy owns its memory.
        return ffi.new(f"{kind} *", room[0])[0]

    def pci(self) -> str:
        at = self.read("get_device_pcie_info_v2", "struct dcmi_pcie_info_all")
        if not (at.venderid or at.bdf_busid or at.bdf_deviceid):
            raise Unavailable("the NPU is not on the PCI bus")
        return f"{at.domain:04x}:{at.bdf_busid:02x}:{at.bdf_deviceid:02x}.{at.bdf_funcid:x}"

    def key(self) -> str:
        """Name the chip in the same way in every container.

        The two chips of an Atlas 300I Duo share a PCI address, and some boards have none.
        """
        try:
            address = self.pci()
        except Unavailable:
            if self.place[1:]:
                raise
            physical_id = self.read("get_device_phyid_from_logicid", "unsigned int")
            return f"ascend//dev/davinci{physical_id}"
        return f"ascend/{address}" + "".join(f"/{chip}" for chip in self.place[1:] if chip)

    def memory(self) -> tuple[int, int]:
        """Return (free, total) in bytes: of the HBM, or of the DDR if the chip has no HBM."""
        with contextlib.suppress(Unavailable):
            hbm = self.read("get_device_hbm_info", "struct dcmi_hbm_info")
            if total := hbm.memory_size:
                return max(total - hbm.memory_usage, 0) * _MIB, total * _MIB
        ddr = self.read("get_device_memory_info_v3", "struct dcmi_get_memory_info_stru")
        if not ddr.memory_size:
            raise Unavailable("DCMI reports no memory")
        return ddr.memory_available * _MIB, ddr.memory_size * _MIB

    def holders(self) -> tuple[Holder, ...] | None:
        listed, count = ffi.new("struct dcmi_proc_mem_info[]", _PROCESS_ROOM), ffi.new("int *")
        try:
            self.call("get_device_resource_info", listed, count)
        except Unavailable:
            return None
        used = range(min(count[0], _PROCESS_ROOM))
        return tuple(Holder(listed[i].proc_id, listed[i].proc_mem_usage) for i in used)
