"""Hands out workers, and makes sure that none outlives the run."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from preflight.backends import module_of
from preflight.process import serve
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.process.worker import Worker


class WorkerPool(contextlib.ExitStack):
    def __init__(self, launcher: Launcher, context: RunContext) -> None:
        super().__init__()
        self.context = context
        self._launcher = launcher
        self._own_launchers: dict[str | None, Launcher] = {}

    def set_backend_env(self, backend: str, environment: Mapping[str, str]) -> None:
        """Give a back end's workers more variables. The loader reads its own only at exec.

        Call it from the thread that owns the run, since a helper dies with its thread.
        """
        self._own_launchers[backend] = self.enter_context(Launcher(environment))

    def spawn(self, label: str, backend: str | None = None) -> Worker:
        launcher = self._own_launchers.get(backend, self._launcher)
        preload = module_of(backend) if backend else serve.SERVICE
        worker = Worker(launcher, self.context, label, preload)
        self.callback(worker.close)
        if backend:
            worker.open_devices = worker.call("use", backend)
        return worker
