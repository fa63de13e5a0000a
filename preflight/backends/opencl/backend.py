"""Finds the devices of all OpenCL platforms, and numbers them in one sequence."""

import os
import uuid
from typing import Any

from preflight.backends.base.protocol import Backend, Device
from preflight.backends.base.types import Driver, Identity, PresenceHints
from preflight.backends.opencl import other_gpus
from preflight.backends.opencl._ffi import ffi
from preflight.backends.opencl.api import NO_DEVICE, OpenCl, constant
from preflight.backends.opencl.device import OpenClDevice
from preflight.core import text
from preflight.core.errors import DeviceError

_NVIDIA, _AMD = 0x10DE, 0x1002


class OpenClBackend(Backend):
    """Lists and identifies OpenCL devices."""

    _cl: OpenCl
    _found: list[tuple[Any, Any]]  # (platform, device)

    def hints(self) -> PresenceHints:
        return super().hints()._replace(nodes=other_gpus.compute_gpus())

    def start(self) -> Driver:
        os.environ.setdefault("PATH", os.defpath)  # otherwise PoCL finds no linker, and aborts
        self._cl = cl = OpenCl()
        self._found, counts = [], []
        for platform in cl.listed("cl_platform_id", "clGetPlatformIDs"):
            try:
                every = constant("DEVICE_TYPE_ALL")
                devices = cl.listed("cl_device_id", "clGetDeviceIDs", platform, every)
            except DeviceError as error:
                # A driver may be installed for devices that are absent.
                if error.cause != "no-device":
                    raise
                devices = []
            self._found += [(platform, device) for device in devices]
            name = cl.text("clGetPlatformInfo", platform, what="PLATFORM_NAME")
            counts.append(f"{text.pluralize(len(devices), 'device')} of {name}")
        summary = f"{', '.join(counts) or 'no platform'}, through {cl.library.path}"
        if not self._found:
            raise DeviceError("clGetDeviceIDs", "no-device", summary, fix=NO_DEVICE)
        return Driver(len(self._found), summary, cl.library.data())

    def _lookup(self, ordinal: int) -> tuple[Any, Any]:
        if ordinal >= len(self._found):
            raise DeviceError(
                "clGetDeviceIDs", "no-device", "the driver no longer lists this device"
            )
        return self._found[ordinal]

    def identify(self, ordinal: int) -> Identity:
        cl, (_, device) = self._cl, self._lookup(ordinal)
        bits = cl.extension(device, "char[16]", "UUID_KHR")
        device_uuid = f"GPU-{uuid.UUID(bytes=bytes(ffi.buffer(bits)))}" if bits else None
        bus = cl.extension(device, "cl_uint[4]", "PCI_BUS_INFO_KHR")
        pci = "{:04x}:{:02x}:{:02x}.{:x}".format(*bus) if bus else None
        key = None if cl.is_cpu(device) else f"opencl/{ordinal}/{pci or ''}"
        name = cl.text("clGetDeviceInfo", device, what="DEVICE_NAME")
        maker = cl.of_device(device, "cl_uint[1]", "VENDOR_ID")[0]
        for_auto = None
        if maker != _NVIDIA and not cl.uses_host_memory(device):
            for_auto = "amd" if maker == _AMD else "other"
        return Identity(name, device_uuid, pci, key, for_auto=for_auto)

    def device(self, ordinal: int, identity: Identity) -> Device:
        return OpenClDevice(self._cl, *self._lookup(ordinal))


create = OpenClBackend
