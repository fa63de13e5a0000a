"""Lists what needs attention in the histories of many hosts. Only one file is open at a time."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from preflight.commands.history.summary import Period, Records, refuse_absent, start_of
from preflight.core import values
from preflight.core.errors import HistoryError
from preflight.core.fleet import name_order
from preflight.core.history import History, Record
from preflight.core.report import HOST, stamp_of
from preflight.history import store
from preflight.history.state import CLEARED, HEALTHY, MISSING, REPLACED
from preflight.host import file_tree, report_file

_KEPT_CHANGES = 10
_SUFFIXES = (".db", ".sqlite", ".sqlite3")  # such a file is named even if it is damaged
_SILENT_SECONDS = store.DAY
_URGENT = ("faulty", MISSING, "environment", "error")
_IN_ORDER = (HEALTHY, CLEARED, REPLACED, "busy (device-occupied)")


class _Runs(NamedTuple):
    """The runs of one file."""

    total: int  # in the period that was asked for
    period: Period
    latest: int  # at any time


def _in_folder(folder: str, unread: dict[str, str]) -> Iterator[str]:
    def note(error: OSError) -> None:
        unread[error.filename] = f"cannot read the folder {error.filename}: {error.strerror}"

    for path, is_file in file_tree.walk(folder, note, follow_links=True):
        if is_file and (path.lower().endswith(_SUFFIXES) or report_file.is_database(path)):
            yield path


def _files(paths: Sequence[str], unread: dict[str, str]) -> list[str]:
    """Return each file once, whichever names lead to it."""
    found: dict[str, str] = {}
    for path in paths:
        refuse_absent(path)
        files = list(_in_folder(path, unread)) if os.path.isdir(path) else [path]
        if not (files or unread):
            raise values.usage_error("FILE", path, "this folder has no history file")
        for file in files:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _runs(path: str, start: float) -> _Runs:
    query = "SELECT count(*), min(time), max(time) FROM runs WHERE time >= ?"
    with store.opened(path) as database, store.as_damage():
        [(count, first, last)] = database.execute(query, [start])
        [(latest,)] = database.execute("SELECT max(time) FROM runs")
        return _Runs(count, Period(int(first or 0), int(last or 0)), int(latest or 0))


def _needs_attention(record: Record) -> bool:
    is_open = record.state != REPLACED and (record.unrepaired or record.job_note)
    return bool(record.state not in _IN_ORDER or record.failed or record.silent_since or is_open)


def _urgency(record: Record) -> tuple[object, ...]:
    now = record.state.partition(" ")[0]
    rank = _URGENT.index(now) if now in _URGENT else len(_URGENT)
    is_gone = record.state == REPLACED and not record.moved_to
    return is_gone, rank, not record.flapping, not record.unrepaired, name_order(record.host or "")


def _add(history: History, path: str, start: float, period: Period, runs: _Runs) -> list[Record]:
    """Add what needs attention in one file. Return the devices that are in its host now."""
    with store.opened(path) as database, store.as_damage():
        records = Records(database, start)
        host = records.hosts[-1]
        if not runs.latest:
            raise ValueError("it has no run")
        if runs.latest < period.last - _SILENT_SECONDS or not runs.total:
            host.silent_since = stamp_of(runs.latest)
        devices = list(filter(_needs_attention, records.devices))
        hosts = list(filter(_needs_attention, records.hosts))
        if devices or hosts:  # this is most of the work, and few files need it
            records.add_runs(period, _needs_attention)
            records.add_changes(_KEPT_CHANGES)
    for record in (*records.devices, *records.hosts):
        record.file = path
    history.devices += devices
    history.hosts += hosts
    history.runs += runs.total
    history.files += 1
    present = [record for record in records.devices if record.state != REPLACED]
    history.all_devices += len(present)
    if runs.latest == period.last:
        history.host = host
    return present


def summarise(paths: Sequence[str], since: float | None) -> History:
    """A file that cannot be read is named in `unread`, and does not stop the others."""
    start, unread = start_of(since), dict[str, str]()
    runs_of = {}
    for path in _files(paths, unread):
        try:
            runs_of[path] = _runs(path, start)
        except HistoryError as error:
            unread[path] = str(error)
    period = Period.of([end for runs in runs_of.values() if runs.total for end in runs.period])
    history = History(0, *period.stamps(), Record(HOST, "", HEALTHY), [], [], 0, 0, is_many=True)
    host_of_card: dict[str | None, str | None] = {}
    for path, runs in runs_of.items():
        try:
            present = _add(history, path, start, period, runs)
        except HistoryError as error:
            unread[path] = str(error)
        else:
            host_of_card.update({each.uuid: each.host for each in present if each.uuid})
    for record in history.devices:
        if record.state == REPLACED:
            record.moved_to = host_of_card.get(record.uuid)
    history.devices.sort(key=_urgency)
    history.hosts.sort(key=_urgency)
    history.unread = list(unread.values())
    return history
