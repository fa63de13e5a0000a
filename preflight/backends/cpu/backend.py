"""The cores that this process may use, as one device."""

import platform
from pathlib import Path
from typing import Any

from preflight.backends.base import libraries
from preflight.backends.base.protocol import Backend, Device
from preflight.backends.base.types import Driver, Identity
from preflight.backends.cpu._ffi import ffi
from preflight.backends.cpu.device import CpuDevice
from preflight.core import text
from preflight.core.errors import DeviceError
from preflight.host import cgroup, procfs

_LIBRARY = Path(__file__).with_name("libpreflight_cpu.so")
_SOURCE = Path(__file__).parents[3]
_LOADED: list[Any] = []  # never unloaded, since its threads live as long as the process
_REBUILD = "Install a C compiler (gcc or clang), then reinstall preflight with --no-cache-dir."


class CpuBackend(Backend):
    """Loads the native CPU library."""

    _library: Any

    def start(self) -> Driver:
        try:
            self._library = libraries.open_file(ffi, str(_LIBRARY))
        except OSError as error:
            if (_SOURCE / "CMakeLists.txt").exists() and not _LIBRARY.exists():
                reason = f"preflight was imported from its source in {_SOURCE}, which is not built"
                fix = "Run from another folder, or build it there: pip install --editable ."
                raise DeviceError("dlopen", "library-missing", reason, fix=fix) from None
            never_built = f"{_LIBRARY.name} was not built, since the install found no C compiler"
            reason = str(error) if _LIBRARY.exists() else never_built
            raise DeviceError("dlopen", "library-missing", reason, fix=_REBUILD) from None
        _LOADED.append(self._library)
        isa, cores = ffi.string(self._library.pf_isa(0)).decode(), cgroup.cores()
        summary = f"{text.pluralize(cores, 'core')}, with {isa} kernels"
        return Driver(1, summary, {"library": str(_LIBRARY), "isa": isa, "cores": cores})

    def identify(self, ordinal: int) -> Identity:
        return Identity(procfs.fields("/proc/cpuinfo").get("model name") or platform.machine())

    def device(self, ordinal: int, identity: Identity) -> Device:
        return CpuDevice(self._library, str(_LIBRARY))


create = CpuBackend
