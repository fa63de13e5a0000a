"""Compares the GPUs that NVML lists with those that CUDA offers."""

from __future__ import annotations

from typing import Any

import pynvml

from preflight.backends.base.codes import Refused
from preflight.backends.base.installation import DriverStatus, Inventory, Unlisted
from preflight.backends.base.sensors import optional
from preflight.backends.cuda import nvml, xids
from preflight.core.errors import DeviceError
from preflight.core.pci_address import address_of, slot_of

_ADD_INSTANCE = "Create one with `nvidia-smi mig -cgi <profile> -C`, or turn MIG off."


def _has_mig_instance(board: Any) -> bool:
    slots = range(optional(nvml.call, "nvmlDeviceGetMaxMigDeviceCount", board) or 0)
    query = "nvmlDeviceGetMigDeviceHandleByIndex"
    return any(optional(nvml.call, query, board, slot) is not None for slot in slots)


def _why_not_offered(board: Any, may_be_omitted: bool) -> Unlisted | None:
    if action := nvml.recovery_action(board):
        needs_reset, request = xids.recovery_action(action)
        if needs_reset:
            return Unlisted(f"the driver asks for {request}")
    if nvml.is_partitioned(board) and not _has_mig_instance(board):
        return Unlisted("MIG is on, with no instance", cause="no-device", fix=_ADD_INSTANCE)
    return None if may_be_omitted else Unlisted("NVML lists it, but CUDA does not")


def read(status: DriverStatus, compare: bool) -> Inventory:
    """List NVML's GPUs, and explain each one that CUDA does not offer."""
    if refused := nvml.start():
        raise refused
    boards: dict[str, tuple[str, Any]] = {}
    unlisted, unknown = [], []
    for index in range(nvml.call("nvmlDeviceGetCount")):
        name = f"GPU {index} in nvidia-smi"
        try:
            board = nvml.call("nvmlDeviceGetHandleByIndex", index)
            info = nvml.call("nvmlDeviceGetPciInfo", board)
        except DeviceError as error:
            unlisted.append(Unlisted(str(error), name=name, fix=error.fix))
        except Refused as refused:
            if refused.error.code == pynvml.NVML_ERROR_UNKNOWN:  # a lost GPU often gives this
                cause = "device-lost" if status.devices else "init-failed"
                unknown.append(Unlisted(str(refused), name=name, cause=cause))
        else:
            address = info.busId.decode() if isinstance(info.busId, bytes) else info.busId
            boards[address_of(slot_of(address))] = name, board

    offered = status.slots
    # If CUDA offers as many GPUs as gave an unknown error, none of them is missing.
    if len(offered - set(map(slot_of, boards))) < len(unknown):
        unlisted += unknown
    # If any GPU has MIG on, CUDA may offer one MIG instance and nothing else.
    has_mig = any(nvml.is_partitioned(board) for _, board in boards.values())
    may_be_omitted = has_mig or not compare or len(boards) + len(unlisted) <= len(offered)
    for address, (name, board) in boards.items():
        if slot_of(address) not in offered and (why := _why_not_offered(board, may_be_omitted)):
            unlisted.append(why._replace(pci=address, name=name))
    return Inventory(list(boards), unlisted)
