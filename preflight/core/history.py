"""The summary of one history file or of many, and its JSON form."""

from __future__ import annotations

import functools
from dataclasses import asdict, dataclass, field
from typing import Any

from preflight import __version__

SCHEMA = 1
SLOTS = 120  # the time line has this many intervals of equal length


@dataclass
class Change:
    """A change of verdict or cause, or an event such as a new driver."""

    time: str
    change: str


@dataclass
class Record:
    """What happened to one device, or to the host itself."""

    id: str
    name: str
    state: str  # its verdict and causes when it was last checked, `missing` or `replaced`
    key: str | None = None
    uuid: str | None = None
    pci: str | None = None
    serial: str | None = None
    last_probed: str | None = None
    host: str | None = None  # the name of the host that saw it last
    runs: int = 0
    probes: int = 0
    failures: dict[str, int] = field(default_factory=dict)  # by cause
    faulty_runs: int = 0  # also those in which only a remembered fault made it faulty
    episodes: int = 0  # periods of failure; a pass ends one
    flapping: bool = False
    last_change: Change | None = None
    changes: list[Change] = field(default_factory=list)  # the latest, newest first
    timeline: list[str | None] = field(default_factory=lambda: [None] * SLOTS)  # worst of each slot
    series: dict[str, list[float | None]] = field(default_factory=dict)  # the mean of each slot
    jobs: int = 0  # the commands of `preflight run` on it, whatever the period is
    failed_jobs: int = 0
    job_note: str | None = None  # one command fails far more often on it than on its peers
    unrepaired: list[str] = field(default_factory=list)  # faults that have ended with no repair
    file: str | None = None  # with several files, the one that has this record
    moved_to: str | None = None  # with several files, the host that now has this replaced card
    silent_since: str | None = None  # with several files, the last run of a host that has stopped

    @property
    def failed(self) -> int:
        return sum(self.failures.values())


@dataclass
class History:
    """The runs from `first` to `last`."""

    runs: int
    first: str | None
    last: str | None
    host: Record  # that of the latest run
    devices: list[Record]
    hosts: list[Record]  # the latest, and each other one that has a failure or a change
    files: int
    all_devices: int
    is_many: bool = False  # then `devices` and `hosts` have only those that need attention
    unread: list[str] = field(default_factory=list)  # why each other file could not be read

    @functools.cached_property
    def _has_several_hosts(self) -> bool:
        return self.is_many or len({record.host for record in (*self.devices, *self.hosts)}) > 1

    def label(self, record: Record) -> str:
        """Name a device or a host. The host's name is added if the history has several."""
        return f"{record.host} {record.id}" if self._has_several_hosts else record.id

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, "version": __version__, **asdict(self)}
