"""What a worker does on the supervisor's behalf: one back end, and usually one device."""

from __future__ import annotations

import contextlib
import importlib

from preflight.backends import module_of
from preflight.backends.base import occupancy
from preflight.backends.base.installation import DriverStatus
from preflight.backends.base.protocol import Backend, Device
from preflight.backends.base.types import Driver, Identity, PresenceHints
from preflight.checks import CHECKS
from preflight.core import text
from preflight.core.errors import DeviceError, Unavailable
from preflight.core.finding import Finding, passed
from preflight.core.options import Options
from preflight.host.device_lock import DeviceLock


class Service:
    _backend: Backend
    _device: Device

    def __init__(self) -> None:
        self._driver: Driver | None = None
        self._devices: dict[int, Device] = {}
        self._is_open = False
        self._turn = DeviceLock()

    def use(self, backend: str) -> int:
        """Load a back end. Returns how many of its devices this process may come to hold open."""
        self._backend = importlib.import_module(module_of(backend)).create()
        return len(self._backend.installation.device_nodes())

    def hints(self) -> PresenceHints:
        return self._backend.hints()

    def missing_environment(self) -> dict[str, str]:
        return self._backend.missing_environment()

    def start(self) -> Driver:
        self._driver = self._driver or self._backend.start()
        return self._driver

    def identify(self, ordinal: int) -> Identity:
        self.start()
        return self._backend.identify(ordinal)

    def attach(self, ordinal: int, identity: Identity) -> None:
        self.start()
        self._device = self._devices[ordinal] = self._backend.device(ordinal, identity)

    def labels(self) -> Finding:
        return passed("", **self._device.sensors.labels()._asdict())

    def take_turn(self, key: str) -> bool:
        return self._turn.take(key)

    def in_use(self) -> bool | None:
        """Whether anyone else uses any of the devices, or None where that cannot be told."""
        try:
            seen = [occupancy.in_use(device.occupancy()) for device in self._devices.values()]
        except Unavailable:
            return None
        return any(seen) or (None if None in seen else False)

    def check_host(self, name: str, options: Options) -> Finding:
        finding: Finding = CHECKS[name].load()(options)
        return finding

    def check_setup(self, name: str, status: DriverStatus, options: Options) -> Finding:
        finding: Finding = CHECKS[name].load()(self._backend.installation, status, options)
        return finding

    def check_framework(
        self, name: str, backend: str, identity: Identity, options: Options
    ) -> Finding:
        finding: Finding = CHECKS[name].load()(name, backend, identity, options)
        return finding

    def check_device(self, name: str, options: Options, with_context: bool) -> Finding:
        try:
            if with_context:
                self._open()
            finding: Finding = CHECKS[name].load()(self._device, options)
        except DeviceError as error:
            if error.cause == "out-of-memory":
                self._add_free_memory(error)
            raise
        return finding

    def check_pair(self, name: str, sender: int, receiver: int, options: Options) -> Finding:
        devices = self._devices[sender], self._devices[receiver]
        finding: Finding = CHECKS[name].load()(*devices, options)
        return finding

    def plant(self, fault: str, options: Options) -> Finding:
        from preflight.worker import faults

        self._open()
        return faults.plant(fault, self._device, options)

    def release(self) -> None:
        self._open()  # so that a hang here can be repeated in a fresh worker
        self._device.close()

    def _open(self) -> None:
        if not self._is_open:
            self._device.open()
            self._is_open = True

    def _add_free_memory(self, error: DeviceError) -> None:
        with contextlib.suppress(DeviceError, Unavailable):
            now = self._device.occupancy()
            note = f"{text.share(now.free, now.total)} free"
            error.text = f"{error.text}; {note}" if error.text else note
            error.data.update(free_bytes=now.free, total_bytes=now.total)
