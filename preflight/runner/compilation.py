"""Compiles the kernels once for each model of device. The code is kept only for this run."""

from __future__ import annotations

import contextlib
import threading
from typing import TYPE_CHECKING

from preflight.core.errors import DeviceError
from preflight.runner import failures

if TYPE_CHECKING:
    from preflight.runner.worker_pool import WorkerPool


class CompiledKernels:
    """The first device that needs the code has it compiled, and its peers wait for that."""

    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool
        self._locks: dict[str, threading.Lock] = {}
        self._results: dict[tuple[str, bool], dict[str, bytes] | DeviceError] = {}

    def get(
        self, backend: str, target: str, for_all_levels: bool
    ) -> dict[str, bytes] | DeviceError:
        """Return the modules, or the error that each device's first probe should raise."""
        with self._locks.setdefault(target, threading.Lock()):
            if (key := (target, for_all_levels)) not in self._results:
                self._results[key] = self._compile(backend, *key)
            return self._results[key]

    def _compile(
        self, backend: str, target: str, for_all_levels: bool
    ) -> dict[str, bytes] | DeviceError:
        import tempfile

        try:
            # This process owns the folder, because a worker that is killed cannot remove it.
            temporary = tempfile.TemporaryDirectory(prefix="preflight-")
        except OSError as error:
            summary = f"the compiler needs a temporary folder: {error}"
            fix = "Set TMPDIR to a folder that this user can write to."
            return DeviceError("compile", "resource-limit", summary, fix=fix)
        try:
            with temporary, contextlib.closing(self._pool.spawn("compiler", backend)) as worker:
                return worker.service.compile(target, for_all_levels, temporary.name)
        except DeviceError as error:
            return error
        except failures.FAILURES as error:
            found = failures.describe(error, self._pool.context)
            cause = found.cause or "internal"
            return DeviceError("compile", cause, found.summary, fix=found.fix, data=found.data)
