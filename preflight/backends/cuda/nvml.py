"""Calls into NVML, and finds a CUDA device there."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from ctypes import CDLL, Structure, byref, c_int, c_ubyte, c_uint, c_ulonglong, sizeof
from typing import Any, TypeVar

import pynvml

from preflight.backends.base.codes import Refused
from preflight.backends.base.sensors import if_readable, optional
from preflight.backends.cuda import errors
from preflight.core.errors import Unavailable
from preflight.process import watchdog

_Struct = TypeVar("_Struct", bound=Structure)

_Result = TypeVar("_Result", bound="Structure | c_uint")

LIBRARY_NAME = "libnvidia-ml.so.1"
_SLOW = ("nvmlInit", "nvmlDeviceValidateInforom")  # the second reads the board's flash memory
_PRIVATE = ("nvmlSystemGetProcessName",)  # it may give a whole command line
# An error of these calls may be about any GPU of the host.
_ABOUT_ANY_GPU = ("nvmlInit", "nvmlDeviceGetCount", "nvmlDeviceGetHandleByUUID")
# Field ids of nvml.h. Older releases of pynvml lack their names.
_RESET_STATUS, _DRAIN_AND_RESET_STATUS, RECOVERY_ACTION = 226, 227, 230
_NO_ACTION, _RESET, _DRAIN_AND_RESET = 0, 1, 4  # recovery actions
_VALUE_MEMBERS = {1: "uiVal", 2: "ulVal", 3: "ullVal", 4: "sllVal", 5: "uiVal"}  # by value type


# Some releases of pynvml lack, rename or wrongly declare these structs of nvml.h.
class GpuFabricInfo(Structure):
    """nvmlGpuFabricInfo_t: the state of the registration with the fabric."""

    _fields_ = (
        ("clusterUuid", c_ubyte * 16),
        ("status", c_uint),
        ("cliqueId", c_uint),
        ("state", c_ubyte),
    )


class GpuFabricInfo_v2(Structure):
    """nvmlGpuFabricInfo_v2_t, which adds the fabric's health."""

    _fields_ = (("version", c_uint), *GpuFabricInfo._fields_, ("healthMask", c_uint))


class GpuFabricInfo_v3(Structure):
    """nvmlGpuFabricInfo_v3_t, which adds the driver's own summary of that health."""

    _fields_ = (*GpuFabricInfo_v2._fields_, ("healthSummary", c_ubyte))


class EccSramErrorStatus_v1(Structure):
    """nvmlEccSramErrorStatus_v1_t: whether SRAM errors exceed NVIDIA's limit."""

    _fields_ = (("version", c_uint), ("_counts", c_ulonglong * 11), ("bThresholdExceeded", c_uint))


class RepairStatus_v1(Structure):
    """nvmlRepairStatus_v1_t: the repairs that wait for a reset."""

    _fields_ = (
        ("version", c_uint),
        ("bChannelRepairPending", c_uint),
        ("bTpcRepairPending", c_uint),
    )


class UnrepairableMemoryStatus_v1(Structure):
    """nvmlUnrepairableMemoryStatus_v1_t: whether some memory cannot be repaired."""

    _fields_ = (("bUnrepairableMemory", c_uint),)


class MarginTemperature_v1(Structure):
    """nvmlMarginTemperature_v1_t: the degrees left before a slowdown."""

    _fields_ = (("version", c_uint), ("marginTemperature", c_int))


def versioned(kind: type[_Struct], version: int) -> _Struct:
    """Make an empty struct whose first field is set as NVML_STRUCT_VERSION sets it."""
    return kind(sizeof(kind) | version << 24)


def _invoke(name: str, function: Callable[..., Any], *arguments: object) -> Any:
    """Call NVML. Raise `DeviceError` if the GPU is lost, and `Refused` for other errors."""
    limits = {"slow": name in _SLOW, "on_device": name != "nvmlInit", "monitoring": True}
    try:
        return watchdog.call(name, function, *arguments, private=name in _PRIVATE, **limits)
    except pynvml.NVMLError as error:
        refused = Refused(errors.NVML, name, error.value)
        is_lost = refused.error.cause == "device-lost" and name not in _ABOUT_ANY_GPU
        raise (refused.error if is_lost else refused) from None


def call(name: str, *arguments: object) -> Any:
    """Call pynvml's function of this name."""
    if not hasattr(pynvml, name):
        raise Refused(errors.NVML, name, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
    return _invoke(name, getattr(pynvml, name), *arguments)


@functools.cache
def _library() -> CDLL:
    """Return the copy of NVML that pynvml has loaded, which has the same name."""
    return CDLL(LIBRARY_NAME)


def fill(name: str, handle: Any, result: _Result) -> _Result:
    """Have the C function of this name fill `result`, whether or not pynvml wraps it."""

    def function(_: Any) -> _Result:
        if not hasattr(_library(), name):
            raise pynvml.NVMLError(pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
        if code := getattr(_library(), name)(handle, byref(result)):
            raise pynvml.NVMLError(code)
        return result

    _invoke(name, function, handle)
    return result


def first(names: tuple[str, ...], *arguments: object) -> Any:
    """Call the first of these functions that the driver supports. List the newest first."""
    for name in names[:-1]:
        with contextlib.suppress(Unavailable):
            return call(name, *arguments)
    return call(names[-1], *arguments)


def fields(handle: Any, ids: Sequence[int | tuple[int, int]]) -> list[int | None]:
    """Read fields by id, or by (id, link). A field that does not answer is None."""
    values = optional(call, "nvmlDeviceGetFieldValues", handle, ids) if ids else None
    if values is None:
        return [None] * len(ids)
    return [
        None
        if field.nvmlReturn
        else getattr(field.value, _VALUE_MEMBERS.get(field.valueType, "ullVal"))
        for field in values
    ]


@functools.cache
def start() -> Refused | None:
    """Initialise NVML once. Return the error if that failed."""
    try:
        call("nvmlInit")
    except Refused as refused:
        return refused
    return None


def awaits_attestation() -> bool:
    """Tell whether confidential computing is on, and the GPUs have not been set ready."""
    if refused := start():
        raise refused
    is_on = call("nvmlSystemGetConfComputeState").ccFeature
    return bool(is_on) and not call("nvmlSystemGetConfComputeGpusReadyState")


def is_partitioned(board: Any) -> bool:
    """Tell whether MIG is on."""
    return bool((if_readable(call, "nvmlDeviceGetMigMode", board) or (0,))[0])


def recovery_action(board: Any) -> int | None:
    """Return the recovery action that the driver asks for, or None if it is unknown.

    Older drivers have only two flags, which are converted to the matching action.
    """
    ids = [RECOVERY_ACTION, _DRAIN_AND_RESET_STATUS, _RESET_STATUS]
    action, needs_drain, needs_reset = fields(board, ids)
    if action is not None or (needs_reset is None and needs_drain is None):
        return action
    if needs_drain:
        return _DRAIN_AND_RESET
    return _RESET if needs_reset else _NO_ACTION


def find(uuid: str, pci: str | None) -> tuple[Any, Any]:
    """Return the handles of a device and of its board. They differ for a MIG instance.

    The first is None for an instance that NVML does not list. An index cannot be used, because
    NVML and CUDA order GPUs differently. A search by UUID fails if any GPU is lost. Only the
    search by PCI address can show that this GPU is the lost one.
    """
    if refused := start():
        raise refused
    with contextlib.suppress(Unavailable):
        board = call("nvmlDeviceGetHandleByUUID", f"GPU-{uuid}")
        return board, board
    with contextlib.suppress(Unavailable):
        instance = call("nvmlDeviceGetHandleByUUID", f"MIG-{uuid}")
        return instance, call("nvmlDeviceGetDeviceHandleFromMigDeviceHandle", instance)
    board = call("nvmlDeviceGetHandleByPciBusId", pci or "")
    return (None if is_partitioned(board) else board), board
