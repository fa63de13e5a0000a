"""Starts workers, and makes sure that none outlives the run."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

from preflight.core import limits
from preflight.core.vendors import module_of
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.process.worker import Worker as AnyWorker
from preflight.runner.compilation import CompiledKernels
from preflight.worker import SERVICE

if TYPE_CHECKING:
    from preflight.worker.service import Service  # noqa: F401

Worker = AnyWorker["Service"]


class WorkerPool(contextlib.ExitStack):
    """Leaving it kills every worker that it started. Until then, the changed limits apply."""

    def __init__(
        self, launcher: Launcher, context: RunContext, changed: Mapping[str, float] | None = None
    ) -> None:
        super().__init__()
        self.enter_context(limits.in_force(changed or {}))
        self.context = context
        self.kernels = CompiledKernels(self)
        self._launcher = launcher
        self._own_launchers: dict[str | None, Launcher] = {}
        self._skip_monitoring: dict[str | None, threading.Event] = {}

    def set_backend_env(self, backend: str, environment: Mapping[str, str]) -> None:
        """Give a back end's workers more variables, through a fork server of their own.

        The loader reads its variables only when a program starts. Call this from the thread
        that owns the run, since a fork server dies with the thread that started it.
        """
        self._own_launchers[backend] = self.enter_context(Launcher(SERVICE, environment))

    def spawn(self, label: str, backend: str | None = None) -> Worker:
        launcher = self._own_launchers.get(backend, self._launcher)
        module = module_of(backend) if backend else SERVICE
        skip_monitoring = self._skip_monitoring.setdefault(backend, threading.Event())
        worker: Worker = AnyWorker(launcher, self.context, label, module, skip_monitoring)
        self.callback(worker.close)
        if backend:
            worker.open_devices = worker.service.load_backend(backend)
        return worker
