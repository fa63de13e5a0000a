"""What DCMI reads on one NPU. It is optional: many containers do not have it."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

from preflight.backends import codes, libraries
from preflight.backends.ascend import errors, install
from preflight.backends.ascend._ffi import ffi
from preflight.backends.facts import Holder
from preflight.errors import DeviceError, Unavailable
from preflight.process.calls import calling

_MIB = 1 << 20
_RESOURCE_OCCUPIED = -8020
# Newer drivers write longer structs and lists, and the calls take no capacity.
_STRUCT_ROOM = 8
_PROCESS_ROOM = 1024


def _invoke(library: libraries.Library, name: str, *arguments: object) -> None:
    function = library.symbol(name)
    if function is None:
        raise Unavailable(f"{library.path} lacks {name}")
    with calling(name, slow=name == "dcmi_init"):
        code = function(*arguments)
    if code:
        raise codes.Refused(errors.DCMI, name, code)


@functools.cache
def _start() -> libraries.Library | Unavailable:
    try:
        library = libraries.load(ffi, install.dcmi())
        _invoke(library, "dcmi_init")
    except libraries.NotLoaded as error:
        return Unavailable(str(error))
    except Unavailable as refused:
        return refused
    return library


def occupied() -> DeviceError | None:
    """DCMI is plain about an NPU that another container holds, where ACL is vague."""
    started = _start()
    if isinstance(started, codes.Refused) and started.error.code == _RESOURCE_OCCUPIED:
        return started.error
    return None


def blame_other_container(error: DeviceError) -> None:
    if error.cause == "init-failed" and (held := occupied()):
        error.cause, error.fix = held.cause, held.fix
        error.text = "; ".join(filter(None, (str(held), error.text)))


def call(name: str, *arguments: object) -> None:
    library = _start()
    if isinstance(library, Unavailable):
        raise library
    _invoke(library, name, *arguments)


class Telemetry:
    """DCMI counts in logic ids: those from before ASCEND_RT_VISIBLE_DEVICES is applied."""

    def __init__(self, logic_id: int) -> None:
        self._logic_id = logic_id

    @functools.cached_property
    def place(self) -> tuple[int, int]:
        card, chip = ffi.new("int *"), ffi.new("int *")
        call("dcmi_get_card_id_device_id_from_logicid", card, chip, self._logic_id)
        return card[0], chip[0]

    def read(self, name: str, kind: str, *arguments: object) -> Any:
        """An array whose first item is the answer."""
        result = ffi.new(f"{kind}[]", _STRUCT_ROOM)
        call(name, *self.place, *arguments, result)
        return result

    def pci(self) -> str:
        result = self.read("dcmi_get_device_pcie_info_v2", "struct dcmi_pcie_info_all")
        at = result[0]
        return f"{at.domain:04x}:{at.bdf_busid:02x}:{at.bdf_deviceid:02x}.{at.bdf_funcid:x}"

    def memory(self) -> tuple[int, int]:
        """(free, total) in bytes: of the HBM, or of the DDR on a chip that has none."""
        with contextlib.suppress(Unavailable):
            hbm = self.read("dcmi_get_device_hbm_info", "struct dcmi_hbm_info")
            if total := hbm[0].memory_size:
                return max(total - hbm[0].memory_usage, 0) * _MIB, total * _MIB
        ddr = self.read("dcmi_get_device_memory_info_v3", "struct dcmi_get_memory_info_stru")
        if not ddr[0].memory_size:
            raise Unavailable("DCMI reports no memory")
        return ddr[0].memory_available * _MIB, ddr[0].memory_size * _MIB

    def holders(self) -> tuple[Holder, ...] | None:
        listed, count = ffi.new("struct dcmi_proc_mem_info[]", _PROCESS_ROOM), ffi.new("int *")
        try:
            call("dcmi_get_device_resource_info", *self.place, listed, count)
        except Unavailable:
            return None
        used = range(min(count[0], _PROCESS_ROOM))
        return tuple(Holder(listed[i].proc_id, listed[i].proc_mem_usage) for i in used)
