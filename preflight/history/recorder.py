"""Adds what the history says to a report, and records the run. The file can never block a run."""

from __future__ import annotations

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from preflight.backends.base.types import Identity
from preflight.checks import HISTORY_FILE
from preflight.core import limits, text
from preflight.core.errors import HistoryError
from preflight.core.finding import warned
from preflight.core.options import Options
from preflight.core.report import Report, seconds_of, with_checks
from preflight.history import jobs, store
from preflight.history.rules import Comparison
from preflight.history.state import State
from preflight.process import side_thread
from preflight.process.run_context import RunContext

# A run that has timed out, or was interrupted, still gets this long to store what it found.
GRACE = 2.0

_Result = TypeVar("_Result")


class Recorder:
    """The history file of one run."""

    def __init__(self, options: Options, context: RunContext) -> None:
        self._path, self._options, self._context = str(options.history), options, context
        self._has_stalled = False

    def _deadline(self) -> float:
        is_late = self._has_stalled or not self._context.remaining()
        return GRACE if is_late else limits.HISTORY_DEADLINE.value

    def _in_time(self, work: Callable[[threading.Event], _Result]) -> _Result:
        """The work's event is set if its result comes too late."""
        is_late = threading.Event()
        try:
            return side_thread.run(lambda: work(is_late), self._deadline)
        except side_thread.Overdue as overdue:
            is_late.set()
            self._has_stalled = True
            why = (
                "it is locked, or its file system did not respond within "
                f"{text.duration(round(overdue.seconds))}"
            )
            raise HistoryError(f"cannot use the history {self._path}: {why}") from None

    def preview(self, report: Report, identities: Mapping[str, Identity]) -> Report:
        """Add the history's findings, and store nothing. A file that has stalled is left out."""
        return report if self._has_stalled else self._read(report, identities)

    def _read(self, report: Report, identities: Mapping[str, Identity]) -> Report:
        def read(_: threading.Event) -> Report:
            with store.opened(self._path) as database:
                state = store.load(database)
            return Comparison(report, identities, state, self._options).run()

        with contextlib.suppress(HistoryError):
            return self._in_time(read)
        return report

    def record(self, report: Report, identities: Mapping[str, Identity]) -> Report:
        """If the file cannot be written, what can be read from it still counts."""

        def write(is_late: threading.Event) -> Report:
            with store.opened(self._path, write=True) as database:
                state = store.load(database)
                comparison = Comparison(report, identities, state, self._options)
                compared = comparison.run()
                store.save(database, state)
                store.append(database, state, seconds_of(report.started), comparison.entries)
                if is_late.is_set():  # the report has said that this run is not in the file
                    raise HistoryError
            return compared

        try:
            return self._in_time(write)
        except HistoryError as error:
            problem = warned(
                "bad-history", f"{error}; the file is unchanged, and this run was not recorded"
            )
        compared = with_checks(self._read(report, identities), problem.result(HISTORY_FILE.name))
        return replace(compared, changes=(*compared.changes, "host: the history cannot be kept"))

    def read(self, work: Callable[[sqlite3.Connection], _Result]) -> _Result:
        """Read the file under its deadline. Raises `HistoryError`."""

        def read(_: threading.Event) -> _Result:
            with store.opened(self._path) as database, store.as_damage():
                return work(database)

        return self._in_time(read)

    def change(self, work: Callable[[State], object]) -> None:
        """Change the state under the file's deadline. Raises `HistoryError`."""

        def write(_: threading.Event) -> None:
            with store.opened(self._path, write=True) as database:
                work(state := store.load(database))
                store.save(database, state)

        self._in_time(write)

    def suspects(self) -> set[str]:
        with contextlib.suppress(HistoryError):  # recording the run reports that
            state = self.read(store.load)
            names = set(jobs.suspects(state))
            for name, device in state.devices.items():
                if any(problem.cause == "degraded" for problem in device.problems.values()):
                    names.add(name)
            return {key for name in names if (key := state.devices[name].key)}
        return set()

    def record_job(self, report: Report, command: Sequence[str], has_failed: bool) -> None:
        """Record how a command ended on the devices that a recorded run has picked for it."""
        keys = [device.key for device in report.devices if device.id in report.picked]

        def add(state: State) -> None:
            for record in jobs.records_of(state, report.host, keys):
                jobs.add(state.devices[record], command, has_failed)

        self.change(add)
