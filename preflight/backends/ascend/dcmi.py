"""Calls into DCMI, Huawei's monitoring library. It is optional: many containers do not have it."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from preflight.backends.ascend import errors, paths
from preflight.backends.ascend._ffi import ffi
from preflight.backends.base import codes, libraries
from preflight.core.errors import DeviceError, Unavailable
from preflight.process import watchdog

_RESOURCE_OCCUPIED, _NOT_SUPPORTED = -8020, -8255
_MAX_CARDS = 64
# Version 2 of the interface has the same queries, but renames these.
_V2_NAMES = {
    "get_device_resource_info": "get_device_proc_mem_info",
    "get_device_pcie_info_v2": "get_device_pcie_info",
    "get_device_errorcode_v2": "get_device_error_code_list",
    "get_device_errorcode_string": "get_device_error_info",
    "get_device_phyid_from_logicid": "get_chip_phy_id_by_dev_id",
}
# The ping can block for long after a card has dropped out.
_DEADLINES = {"dcmi_get_device_network_health": 3.0}

# How DCMI names a chip: (card, chip), or (logic id,) in the second version.
Place = tuple[int, ...]


class _Session(NamedTuple):
    library: libraries.Library
    is_v2: bool


def _invoke(library: libraries.Library, name: str, *arguments: object) -> None:
    function = library.symbol(name)
    if function is None:
        raise Unavailable(f"{library.path} lacks {name}")
    is_start = name.endswith("_init")
    limits: dict[str, Any] = {"slow": is_start, "on_device": not is_start, "monitoring": True}
    if code := watchdog.call(name, function, *arguments, deadline=_DEADLINES.get(name), **limits):
        raise codes.Refused(errors.DCMI, name, code)


def _initialise(library: libraries.Library) -> _Session:
    try:
        _invoke(library, "dcmi_init")
    except codes.Refused as refused:
        if refused.error.code != _NOT_SUPPORTED or not library.symbol("dcmiv2_init"):
            raise
        _invoke(library, "dcmiv2_init")  # Ascend 950
        return _Session(library, is_v2=True)
    return _Session(library, is_v2=False)


@functools.cache
def _start() -> _Session | Unavailable:
    try:
        return _initialise(libraries.load(ffi, paths.dcmi()))
    except libraries.NotLoaded as error:
        return Unavailable(str(error))
    except Unavailable as refused:
        return refused


def _session() -> _Session:
    if isinstance(started := _start(), Unavailable):
        raise started
    return started


def occupied() -> DeviceError | None:
    """Return DCMI's error if another container holds the NPU. ACL's own error is vague."""
    started = _start()
    if isinstance(started, codes.Refused) and started.error.code == _RESOURCE_OCCUPIED:
        return started.error
    return None


def blame_other_container(error: DeviceError) -> None:
    """Change the cause of a failed start if another container holds the NPU."""
    if error.cause == "init-failed" and (held := occupied()):
        error.cause, error.fix = held.cause, held.fix
        error.text = "; ".join(filter(None, (str(held), error.text)))


def call(query: str, *arguments: object) -> None:
    """Run a query, named as in the first version of the interface but without its prefix."""
    library, is_v2 = _session()
    name = f"dcmiv2_{_V2_NAMES.get(query, query)}" if is_v2 else f"dcmi_{query}"
    _invoke(library, name, *arguments)


def place_of(logic_id: int) -> Place:
    """Convert a logic id to DCMI's name for the chip."""
    if _session().is_v2:
        return (logic_id,)
    card, chip = ffi.new("int *"), ffi.new("int *")
    call("get_card_id_device_id_from_logicid", card, chip, logic_id)
    return card[0], chip[0]


def places() -> list[Place]:
    """List all chips that DCMI knows."""
    ids, count = ffi.new("int[]", _MAX_CARDS), ffi.new("int *")
    if _session().is_v2:
        call("get_device_list", ids, count, _MAX_CARDS)
        return [(logic_id,) for logic_id in list(ids)[: count[0]]]
    call("get_card_list", count, ids, _MAX_CARDS)
    found: list[Place] = []
    for card in list(ids)[: count[0]]:
        call("get_device_num_in_card", card, count)
        found += [(card, chip) for chip in range(count[0])]
    return found


def smi_id(place: Place) -> str:
    """Name a chip as npu-smi does."""
    return f"NPU {place[0]}" + "".join(f", chip {chip}" for chip in place[1:]) + " in npu-smi"
