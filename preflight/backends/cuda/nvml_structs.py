"""Structs of nvml.h that some releases of pynvml lack, rename or declare wrongly."""

from ctypes import Structure, c_int, c_ubyte, c_uint, c_ulonglong, sizeof
from typing import TypeVar

_Struct = TypeVar("_Struct", bound=Structure)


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
