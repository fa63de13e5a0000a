"""Summarises one history file."""

from __future__ import annotations

import itertools
import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from preflight.core import values
from preflight.core.causes import EXIT_CODES
from preflight.core.history import SLOTS, Change, History, Record
from preflight.core.report import HOST, NOT_CHECKED, stamp_of
from preflight.history import jobs, repairs, store
from preflight.history.state import HEALTHY, REPLACED, DeviceState, HostState

_KEPT_CHANGES = 50
_VERDICTS = {code: verdict for verdict, code in EXIT_CODES.items()}
_Records = dict[int, Record]  # by the device's number in the file
_SlotOf = Callable[[float], int]
# In a time line a pass hides being busy, since it is normal that a device is in use.
_RANKS = [None, NOT_CHECKED, "busy", "healthy", "error", "environment", "faulty"]


class Period(NamedTuple):
    """The times of the first and the last run, or zeros if there is no run."""

    first: int
    last: int

    @classmethod
    def of(cls, times: Collection[int]) -> Period:
        return cls(min(times, default=0), max(times, default=0))

    def slot_of(self, moment: float) -> int:
        first, last = self
        return int((min(max(moment, first), last) - first) * SLOTS // (last - first + 1))

    def stamps(self) -> tuple[str | None, str | None]:
        return (stamp_of(self.first), stamp_of(self.last)) if self.last else (None, None)


def _place(record: Record) -> tuple[str | None, str, int, str]:
    return record.host, record.id.partition(":")[0], len(record.id), record.id


def _device_record(name: str, device: DeviceState) -> Record:
    labels = (name, device.uuid, device.pci, device.serial)
    record = Record(
        device.id, device.name, device.outcome, *labels, device.last_probed, device.host
    )
    record.unrepaired = list(map(repairs.describe, device.unrepaired))
    record.jobs = sum(each.runs for each in device.jobs.values())
    record.failed_jobs = sum(each.failures for each in device.jobs.values())
    return record


def _host_record(name: str, host: HostState) -> Record:
    outcomes = [HEALTHY, *(view.outcome for view in host.views.values())]
    unrepaired = list(map(repairs.describe, host.unrepaired))
    return Record(HOST, name, outcomes[-1], host=name, unrepaired=unrepaired)


def _stretches(slots: dict[int, int]) -> Iterator[tuple[int, int, int]]:
    """Yield (slot, first run, last run). A slot has one, unless the clock was set back."""
    for (slot, _), group in itertools.groupby(
        enumerate(slots), key=lambda each: (slots[each[1]], each[1] - each[0])
    ):
        runs = [run for _, run in group]
        yield slot, runs[0], runs[-1]


def _count_runs(database: sqlite3.Connection, records: _Records, slots: dict[int, int]) -> None:
    query = "SELECT device, code, count(*), sum(probed) FROM results WHERE run BETWEEN ? AND ?"
    query += (
        f" AND +device IN ({', '.join(map(str, records))})"  # `+` keeps it one scan of the runs
    )
    for slot, first, last in _stretches(slots):
        for number, code, runs, probes in database.execute(f"{query} GROUP BY 1, 2", (first, last)):
            record, verdict = records[number], _VERDICTS.get(code, NOT_CHECKED)
            record.runs += runs
            record.probes += probes
            record.faulty_runs += runs if verdict == "faulty" else 0
            record.timeline[slot] = max(record.timeline[slot], verdict, key=_RANKS.index)


def _count_failures(database: sqlite3.Connection, records: _Records, runs: Collection[int]) -> None:
    passed = "SELECT 1 FROM results WHERE run > ? AND run < ? AND device = ? AND code = 0 LIMIT 1"
    latest: dict[int, int] = {}
    for run, number, cause in database.execute(
        "SELECT run, device, cause FROM results WHERE cause IS NOT NULL ORDER BY run"
    ):
        if run in runs:
            record, before = records[number], latest.get(number)
            record.failures[cause] = record.failures.get(cause, 0) + 1
            if before is None or (
                before < run - 1 and database.execute(passed, (before, run, number)).fetchone()
            ):
                record.episodes += 1
                record.flapping = record.episodes > 1
            latest[number] = run


def _average_samples(
    database: sqlite3.Connection, records: _Records, times: dict[int, int], slot_of: _SlotOf
) -> None:
    samples: Iterator[tuple[Any, ...]]
    if max(times) - min(times) < store.SAMPLED_RUNS:
        rows = database.execute("SELECT *, 1 FROM samples")
        samples = ((times[run], *rest) for run, *rest in rows if run in times)
    else:
        first = min(times.values()) // store.DAY
        rows = database.execute("SELECT * FROM days WHERE day >= ?", [first])
        samples = (((day + 0.5) * store.DAY, *rest) for day, *rest in rows)
    sums: dict[tuple[int, str, int], list[float]] = defaultdict(lambda: [0, 0])
    for moment, number, series, total, count in samples:
        pair = sums[number, series, slot_of(moment)]
        pair[:] = pair[0] + total, pair[1] + count
    for (number, series, slot), (total, count) in sums.items():
        records[number].series.setdefault(series, [None] * SLOTS)[slot] = round(total / count, 2)


class Records:
    """The devices and the hosts of one file. Each method adds more of their past."""

    def __init__(self, database: sqlite3.Connection, start: float) -> None:
        self._database, self._start, state = database, start, store.load(database)
        hosts = {store.host_key(name): _host_record(name, h) for name, h in state.hosts.items()}
        devices = {name: _device_record(name, device) for name, device in state.devices.items()}
        for name, note in jobs.suspects(state).items():
            devices[name].job_note = note
        # The rows of a host that was forgotten, or of a record that was merged, are not shown.
        self._by_number: _Records = defaultdict(lambda: Record("", "", ""))
        for key, number in store.numbers(database, state).items():
            self._by_number[number] = hosts.get(key) or devices.get(key) or Record("", "", "")
        self.devices = sorted(devices.values(), key=_place)
        self.hosts = list(hosts.values()) or [Record(HOST, "", HEALTHY)]  # the latest is last
        query = "SELECT run, time FROM runs WHERE time >= ? ORDER BY 1"
        self.times: dict[int, int] = dict(database.execute(query, [start]))
        _count_failures(database, self._by_number, self.times)

    def add_runs(self, period: Period, wanted: Callable[[Record], object] = bool) -> None:
        records = {int(number): each for number, each in self._by_number.items() if wanted(each)}
        slots = {run: period.slot_of(moment) for run, moment in self.times.items()}
        _count_runs(self._database, records, slots)

    def add_series(self, period: Period) -> None:
        if self.times:
            _average_samples(self._database, self._by_number, self.times, period.slot_of)

    def add_changes(self, most: int) -> None:
        query = "SELECT device, time, change FROM changes WHERE time >= ? ORDER BY rowid DESC"
        for number, moment, words in self._database.execute(query, [self._start]):
            if len((record := self._by_number[number]).changes) < most:
                record.changes.append(Change(stamp_of(moment), str(words)))
                record.last_change = record.changes[0]


def _summary(database: sqlite3.Connection, start: float) -> History:
    records = Records(database, start)
    period = Period.of(records.times.values())
    records.add_runs(period)
    records.add_series(period)
    records.add_changes(_KEPT_CHANGES)
    shown = [each for each in records.devices if each.runs or each.state not in (HEALTHY, REPLACED)]
    *others, latest = records.hosts
    others = [each for each in others if each.failed or each.changes or each.state != HEALTHY]
    return History(
        len(records.times), *period.stamps(), latest, shown, [*others, latest], 1, len(shown)
    )


def refuse_absent(path: str) -> None:
    if not os.path.exists(path):
        raise values.usage_error(
            "FILE", path, "there is no such file; `preflight --history FILE` creates one"
        )


def start_of(since: float | None) -> float:
    return 0 if since is None else time.time() - since


def summarise(path: str, since: float | None) -> History:
    refuse_absent(path)
    with store.opened(path) as database, store.as_damage():
        return _summary(database, start_of(since))
