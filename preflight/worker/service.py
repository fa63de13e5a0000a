"""Everything that the supervisor can ask of a worker. It serves one back end."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from preflight import checks
from preflight.backends.base import codes, occupancy
from preflight.backends.base.installation import DriverStatus, Installation
from preflight.backends.base.protocol import Backend, Device
from preflight.backends.base.sensors import Labels, optional
from preflight.backends.base.types import Driver, Identity, PresenceHints
from preflight.core import text
from preflight.core.errors import DeviceError, Unavailable
from preflight.core.finding import Finding
from preflight.core.metrics import FAILED_QUERIES
from preflight.core.options import Options
from preflight.core.vendors import module_of
from preflight.process.watchdog import guard

_Result = TypeVar("_Result")


class Service:
    """The supervisor calls these methods through `Worker.service`, so mypy checks both sides."""

    _backend: Backend
    _device: Device  # the one that was attached last

    def __init__(self) -> None:
        self._driver: Driver | None = None
        self._devices: dict[int, Device] = {}
        self._is_open = False

    def load_backend(self, backend: str) -> int:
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

    def compile(self, target: str, for_all_levels: bool, folder: str) -> dict[str, bytes]:
        return self._backend.compile(target, for_all_levels, folder)

    def accept_compiled(self, target: str, modules: dict[str, bytes] | DeviceError) -> None:
        self._backend.compiled[target] = modules

    def labels(self) -> Labels:
        return self._device.sensors.labels()

    def firmware(self) -> str | None:
        return self._device.sensors.firmware()

    def in_use(self) -> bool | None:
        """Tell whether anyone else uses any attached device, or None if that is not known."""
        try:
            seen = [occupancy.in_use(device.occupancy()) for device in self._devices.values()]
        except Unavailable:
            return None
        return any(seen) or (None if None in seen else False)

    def host_facts(self) -> dict[str, Any]:
        """Describe the installation for a bundle, without asking the driver, which may be stuck."""
        from preflight.host import kernel_log, processes

        installation = self._backend.installation
        functions = optional(installation.functions) or []
        addresses = (function.address for function in functions)  # in the kernel's own PCIe errors
        pattern = "|".join(filter(None, (installation.log_pattern, *addresses)))
        return {
            "device_nodes": installation.device_nodes(),
            "pci": [function._asdict() for function in functions],
            "in_container": processes.in_container(),
            "kernel_log": kernel_log.matching(pattern),
        }

    def check_host(self, name: str, options: Options) -> Finding:
        run: Callable[[Options], Finding] = checks.load(name)
        return run(options)

    def check_driver(self, name: str, status: DriverStatus, options: Options) -> Finding:
        run: Callable[[Installation, DriverStatus, Options], Finding] = checks.load(name)
        return run(self._backend.installation, status, options)

    def check_framework(
        self, name: str, backend: str, identity: Identity, options: Options
    ) -> Finding:
        run: Callable[[str, str, Identity, Options], Finding] = checks.load(name)
        return run(name, backend, identity, options)

    def check_device(self, name: str, options: Options, with_context: bool) -> Finding:
        run: Callable[[Device, Options], Finding] = checks.load(name)
        try:
            if with_context:
                self._open()
            codes.failed_queries.clear()
            finding = run(self._device, options)
            return finding.with_metrics(**{FAILED_QUERIES: len(codes.failed_queries) or None})
        except DeviceError as error:
            if error.cause == "out-of-memory":
                self._add_free_memory(error)
            raise

    def start_opening(self) -> None:
        """Make the contexts of all attached devices at once. `open` reports any error later."""
        from concurrent.futures import ThreadPoolExecutor

        deadline = guard("making contexts in parallel", slow=True, on_device=False)
        with deadline, ThreadPoolExecutor(len(self._devices)) as pool:
            for device in self._devices.values():
                with contextlib.suppress(RuntimeError):  # no more threads
                    pool.submit(device.start_opening)

    def run_on(
        self,
        work: Callable[[Sequence[Device], Options], _Result],
        ordinals: list[int],
        options: Options,
    ) -> _Result:
        return work([self._devices[ordinal] for ordinal in ordinals], options)

    def inject(self, fault: str, options: Options) -> Finding:
        from preflight.worker import faults

        self._open()
        return faults.inject(fault, self._device, options)

    def release(self) -> None:
        self._open()  # so that a hang here can be repeated in a fresh worker
        self._device.close()

    def _open(self) -> None:
        if not self._is_open:
            self._device.open()
            self._is_open = True

    def _add_free_memory(self, error: DeviceError) -> None:
        error.data["free_bytes"] = None  # unless it can be read
        with contextlib.suppress(DeviceError, Unavailable):
            now = self._device.occupancy()
            note = f"{text.share(now.free, now.total)} free"
            error.text = f"{error.text}; {note}" if error.text else note
            error.data.update(free_bytes=now.free, total_bytes=now.total)
