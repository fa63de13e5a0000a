"""`preflight history`: sums up a history file, or clears a device in it."""

from __future__ import annotations

import itertools
import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any

from preflight.core import selector, text, values
from preflight.core.causes import EXIT_CODES
from preflight.core.history import SLOTS, Change, History, Record
from preflight.core.report import NOT_CHECKED, stamp_of
from preflight.history import store
from preflight.history.state import GONE, HEALTHY, DeviceState, State
from preflight.history.store import HOST_NUMBER

_KEPT_CHANGES = 50
_VERDICTS = {code: verdict for verdict, code in EXIT_CODES.items()}
_Records = dict[int, Record]  # by the device's number in the file
_SlotOf = Callable[[float], int]
# In a time line a pass hides being busy, since a card that is in use is no news.
_RANKS = [None, NOT_CHECKED, "busy", "healthy", "error", "environment", "faulty"]


def _record(key: str, device: DeviceState) -> Record:
    labels = (device.uuid, device.pci, device.serial)
    return Record(device.id, device.name, device.outcome, key, *labels, device.last_probed)


def _stretches(slots: dict[int, int]) -> Iterator[tuple[int, int, int]]:
    """Yield (slot, first run, last run). A slot has one, unless the clock was set back."""
    for (slot, _), group in itertools.groupby(
        enumerate(slots), key=lambda each: (slots[each[1]], each[1] - each[0])
    ):
        runs = [run for _, run in group]
        yield slot, runs[0], runs[-1]


def _count_runs(database: sqlite3.Connection, records: _Records, slots: dict[int, int]) -> None:
    query = "SELECT device, code, count(*), sum(probed) FROM results WHERE run BETWEEN ? AND ?"
    for slot, first, last in _stretches(slots):
        for number, code, runs, probes in database.execute(f"{query} GROUP BY 1, 2", (first, last)):
            record, verdict = records[number], _VERDICTS.get(code, NOT_CHECKED)
            record.runs += runs
            record.probes += probes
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


def _summary(database: sqlite3.Connection, start: float) -> History:
    state = store.load(database)
    outcomes = list(state.outcomes.values())
    records = {HOST_NUMBER: Record("host", state.host, outcomes[-1] if outcomes else HEALTHY)}
    for key, number in store.numbers(database).items():
        records[number] = _record(key, state.devices[key])
    times = dict(database.execute("SELECT run, time FROM runs WHERE time >= ? ORDER BY 1", [start]))
    first, last = min(times.values(), default=0), max(times.values(), default=0)

    def slot_of(moment: float) -> int:
        return int((min(max(moment, first), last) - first) * SLOTS // (last - first + 1))

    if times:
        _count_runs(database, records, {run: slot_of(moment) for run, moment in times.items()})
        _count_failures(database, records, times)
        _average_samples(database, records, times, slot_of)
    query = "SELECT device, time, change FROM changes WHERE time >= ? ORDER BY rowid DESC"
    for number, moment, words in database.execute(query, [start]):
        if len((record := records[number]).changes) < _KEPT_CHANGES:
            record.changes.append(Change(stamp_of(moment), str(words)))
            record.last_change = record.changes[0]
    host = records.pop(HOST_NUMBER)
    devices = [each for each in records.values() if each.runs or each.state != HEALTHY]
    devices.sort(key=lambda each: (each.id.partition(":")[0], len(each.id), each.id))
    since, until = (stamp_of(moment) if times else None for moment in (first, last))
    return History(len(times), since, until, host, devices)


def _refuse_absent(path: str) -> None:
    if not os.path.exists(path):
        raise values.usage_error("FILE", path, "there is no such file; --history FILE makes one")


def summarise(path: str, since: float | None) -> History:
    _refuse_absent(path)
    with store.opened(path) as database:
        try:
            return _summary(database, 0 if since is None else time.time() - since)
        except (LookupError, TypeError, ArithmeticError):
            raise ValueError("it is damaged") from None


def _named(state: State, name: str) -> list[str]:
    """Find the devices of this id, UUID, PCI address, serial number or key."""
    if exact := [key for key, device in state.devices.items() if name in (key, device.serial)]:
        return exact
    keys = []
    for want in selector.parse("--clear", name).wants:
        found = [
            key
            for key, device in state.devices.items()
            for backend, _, index in [device.id.partition(":")]
            if want.matches(backend, int(index), device.uuid, device.pci)
        ]
        if want.is_one_device and len(found) > 1:  # an id passes to another card if one drops out
            bad = (k for k in found if state.devices[k].faults or state.devices[k].outcome == GONE)
            found = list(bad) or found
        if want.is_one_device and len(found) > 1:
            raise values.usage_error("--clear", name, f"it could be {text.listed(found, 'or')}")
        keys += found
    if not keys:
        raise values.usage_error("--clear", name, "the history has no such device")
    return keys


def clear(path: str, names: list[str]) -> list[str]:
    """Forget these devices' faults and usual rates, and stop expecting them. Returns their ids."""
    _refuse_absent(path)
    with store.opened(path, write=True) as database:
        state = store.load(database)
        keys = list(dict.fromkeys(key for name in names for key in _named(state, name)))
        for key in keys:
            device = state.devices[key]
            device.faults, device.problems, device.rates, device.outcome = {}, {}, {}, "cleared"
        state.views = {view: [k for k in has if k not in keys] for view, has in state.views.items()}
        store.save(database, state)
        for key in keys:
            store.note(
                database, int(time.time()), store.numbers(database)[key], ["cleared by a user"]
            )
    return [state.devices[key].id for key in keys]
