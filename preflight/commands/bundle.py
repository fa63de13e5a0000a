"""`--bundle`: one zip file with everything that an admin or a vendor needs to see of a run."""

from __future__ import annotations

import io
import json
import logging
import os
import platform
import zipfile
from collections import deque
from importlib import metadata
from typing import Any

from preflight import __version__, formats
from preflight.core import text
from preflight.core.options import Options
from preflight.core.report import Report
from preflight.core.vendors import ACCELERATORS, PACKAGES
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.process.worker import readings_log
from preflight.runner import failures
from preflight.runner.worker_pool import WorkerPool

FORMAT = 1
_KEPT = 25_000  # from each end of the trace, and of the readings; a long run has far more
_FACTS_SECONDS = 15
_PACKAGES = ("numpy", "cffi", *PACKAGES)


class _Ends(logging.Handler):
    """Keeps the first and the last records."""

    def __init__(self) -> None:
        super().__init__()
        self._first: list[logging.LogRecord] = []
        self._last: deque[logging.LogRecord] = deque(maxlen=_KEPT)
        self.dropped = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.dropped += len(self._last) == _KEPT
        (self._first if len(self._first) < _KEPT else self._last).append(record)

    def records(self) -> list[logging.LogRecord]:
        return [*self._first, *self._last]


def _host_facts(options: Options, launcher: Launcher) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    with WorkerPool(launcher, RunContext(_FACTS_SECONDS)) as pool:
        for backend in options.device.likely_backends():
            if backend not in ACCELERATORS:
                continue
            try:
                facts[backend] = pool.spawn(backend, backend).service.host_facts()
            except failures.FAILURES as error:
                facts[backend] = {"error": failures.describe(error, pool.context).summary}
    return facts


def _versions(report: Report) -> dict[str, str]:
    versions = {"preflight": __version__, "python": platform.python_version(), **report.versions}
    for name in _PACKAGES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            versions[name] = "unknown"
    return {**versions, "kernel": os.uname().release, "machine": platform.machine()}


class Bundle:
    """Collects the trace and the readings from the moment that it is made."""

    def __init__(self) -> None:
        self.trace, self._readings = _Ends(), _Ends()
        readings_log.addHandler(self._readings)

    def pack(
        self, report: Report, options: Options, launcher: Launcher, variables: dict[str, str]
    ) -> bytes:
        facts = _host_facts(options, launcher)
        manifest = {
            "format": FORMAT,
            "versions": _versions(report),
            "variables": variables,
            "backends": facts,
            "left_out": {"trace": self.trace.dropped, "readings": self._readings.dropped},
        }
        readings = (
            {"worker": record.getMessage(), **vars(record)["reading"]._asdict()}
            for record in self._readings.records()
        )
        logged = sorted(
            (e for each in facts.values() for e in each.get("kernel_log", ())),
            reverse=True,
            key=lambda e: e[0],
        )
        files = {
            "report.txt": formats.load("table").render(report, formats.Style(verbose=True)),
            "report.json": formats.load("json").render(report),
            "trace.log": "".join(f"{self.trace.format(each)}\n" for each in self.trace.records()),
            "readings.jsonl": "".join(f"{json.dumps(reading)}\n" for reading in readings),
            "kernel.log": "".join(
                f"[{age} s ago] {text.printable(line)}\n" for age, line in logged
            ),
            "host.json": json.dumps(manifest, indent=2) + "\n",
        }
        with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, words in files.items():
                archive.writestr(name, words.encode(errors="backslashreplace"))
        return packed.getvalue()
