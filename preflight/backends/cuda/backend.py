"""Finds the GPUs that the job can see. The driver itself applies CUDA_VISIBLE_DEVICES."""

from __future__ import annotations

import contextlib

from preflight.backends.base import detection
from preflight.backends.base.protocol import Backend, Device
from preflight.backends.base.types import Driver, Identity, PresenceHints
from preflight.backends.cuda import driver
from preflight.backends.cuda._ffi import ffi
from preflight.backends.cuda.device import CudaDevice
from preflight.backends.cuda.installation import NvidiaInstallation, read_visibility
from preflight.core import text
from preflight.core.errors import DeviceError


class CudaBackend(Backend):
    """Starts the CUDA driver, and identifies its GPUs."""

    _cuda: driver.Cuda

    installation = NvidiaInstallation()

    def hints(self) -> PresenceHints:
        nodes = self.installation.device_nodes()
        return detection.detect("cuda", ffi, driver.SEARCH, nodes)

    def start(self) -> Driver:
        self._cuda = cuda = driver.Cuda()
        try:
            cuda.call("cuInit", 0)
            count = cuda.get("cuDeviceGetCount")
            version = cuda.get("cuDriverGetVersion")
        except DeviceError as error:
            error.name_library(cuda.library.path)
            error.data.update(cuda.library.data())
            raise
        release = f"{version // 1000}.{version % 1000 // 10}"
        summary = f"{text.pluralize(count, 'GPU')}, through {cuda.library.path} (CUDA {release})"
        return Driver(count, summary, cuda.library.data(), release)

    def identify(self, ordinal: int) -> Identity:
        handle = self._cuda.get("cuDeviceGet", ordinal)
        name, uuid, pci = self._cuda.text("cuDeviceGetName", handle), self._cuda.uuid(handle), None
        with contextlib.suppress(DeviceError):  # not every GPU is on a bus
            pci = self._cuda.text("cuDeviceGetPCIBusId", handle).lower()
        is_partition = " MIG " in name
        return Identity(
            name,
            f"MIG-{uuid}" if is_partition else f"GPU-{uuid}",
            pci,
            f"cuda/{uuid}",
            read_visibility().entry(ordinal),
            has_unique_key=True,
            is_partition=is_partition,
        )

    def device(self, ordinal: int, identity: Identity) -> Device:
        """Find the GPU by UUID, because ordinals shift if a GPU was lost since discovery."""
        count = self._cuda.get("cuDeviceGetCount")
        for candidate in sorted(range(count), key=lambda other: other != ordinal):
            handle = self._cuda.get("cuDeviceGet", candidate)
            if (identity.uuid or "").endswith(self._cuda.uuid(handle)):
                return CudaDevice(self._cuda, handle, identity)
        raise DeviceError("cuDeviceGet", "device-lost", "the driver no longer lists this GPU")


create = CudaBackend
