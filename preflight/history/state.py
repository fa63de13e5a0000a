"""What the history remembers from run to run. It is stored as JSON, so fields may only be added."""

from dataclasses import dataclass, field
from typing import Optional

from preflight.core.severity import Status

# The outcomes that are not a verdict with its causes.
HEALTHY, MISSING, REPLACED, CLEARED = "healthy", "missing", "replaced", "cleared"


@dataclass
class Depth:
    """How thorough a run was for one check. Fields that do not affect that check are empty."""

    level: str
    memory: Optional[tuple[float, bool]] = None  # `--memory`, and whether it is a percentage
    tested_bytes: float = 0  # by the largest memory test of the run
    duration: float = 0  # `--duration`, at the deep level
    failed_queries: float = 0
    xid_window: float = 0
    ignored_xids: Optional[list[int]] = None
    settings: dict[str, float] = field(default_factory=dict)  # metrics of which more is better
    probes: list[str] = field(default_factory=list)  # the load before a reading
    partners: list[str] = field(default_factory=list)  # the records of the others in a group check
    command_key: Optional[str] = None  # of the command that `compare` ran


@dataclass
class Fault:
    """A check that found a device faulty, and has not passed as thoroughly since."""

    check: str
    cause: str
    summary: str
    started: str  # of the last run in which it failed
    depth: Depth
    replay: Optional[str] = None  # the command of that run
    boot: Optional[str] = None  # the id of the host's boot in that run
    event_age: float = 0  # the seconds from its latest logged event to that run


@dataclass
class Problem:
    """A warning or a failure of a check."""

    status: Status
    cause: Optional[str]
    # For slowness: the size of each rate that was measured, or 0 if the rate was disturbed.
    rates: dict[str, float] = field(default_factory=dict)


@dataclass
class UnreportedChange:
    """A change that no run with `--only-changes` has printed yet."""

    text: str
    only_a_job_saw_it: bool


@dataclass
class Jobs:
    """How one command of `preflight run` has ended on one device."""

    program: str  # without its folder and its arguments
    runs: int = 0
    failures: int = 0


@dataclass
class Subject:
    """What is kept both of a device and of a host."""

    outcome: str = HEALTHY  # its verdict and causes when it was last checked
    problems: dict[str, Problem] = field(default_factory=dict)  # by check, without the faults
    counts: dict[str, tuple[float, float]] = field(default_factory=dict)  # the highest and the last


@dataclass
class DeviceState(Subject):
    """One device."""

    host: str = ""  # these fields are as of the last run that saw it
    id: str = ""
    key: Optional[str] = None
    name: str = ""
    uuid: Optional[str] = None
    pci: Optional[str] = None
    serial: Optional[str] = None
    chip: int = 0
    is_partition: bool = False
    layout: int = 0
    last_seen: str = ""
    last_probed: Optional[str] = None
    faults: list[Fault] = field(default_factory=list)  # the latest is last
    unrepaired: list[Fault] = field(default_factory=list)  # they have passed, but with no repair
    episodes: int = 0  # how often it has become faulty after a pass, the first time included
    reset_after: str = ""  # it has been reset at some time after this one
    counters: dict[str, tuple[float, int]] = field(default_factory=dict)  # value and Unix time
    rates: dict[str, list[float]] = field(default_factory=dict)  # the latest that were normal
    jobs: dict[str, Jobs] = field(default_factory=dict)  # by a command's key; the latest is last
    unreported: list[UnreportedChange] = field(default_factory=list)


@dataclass
class View(Subject):
    """One way to see a host, such as one `--device` under one visibility variable."""

    devices: list[str] = field(default_factory=list)  # the records that it should have
    # The records of devices that did not answer. Each has its index, and the keys of all devices.
    unidentified: dict[str, tuple[int, list[Optional[str]]]] = field(default_factory=dict)


@dataclass
class SlurmState:
    """What the Slurm hook remembers of a node."""

    drain_reason: Optional[str] = None  # the reason that it gave for its last drain
    owed_drain: Optional[str] = None  # the reason for a drain that it could not make
    stalls: dict[str, int] = field(default_factory=dict)  # health checks in a row, by the step


@dataclass
class HostState:
    """Everything that is kept for one host name."""

    driver: dict[str, str] = field(default_factory=dict)  # the version, by back end
    views: dict[str, View] = field(default_factory=dict)  # the latest is last
    places: dict[str, str] = field(default_factory=dict)  # the record last seen at an address
    counters: dict[str, tuple[float, int]] = field(default_factory=dict)  # as a device has them
    unrepaired: list[Fault] = field(default_factory=list)  # such as a device that was lost
    slurm: SlurmState = field(default_factory=SlurmState)
    unreported: list[UnreportedChange] = field(default_factory=list)


@dataclass
class State:
    """The whole file. A device belongs to no host, since it may be seen under several names."""

    hosts: dict[str, HostState] = field(default_factory=dict)  # the latest is last
    devices: dict[str, DeviceState] = field(default_factory=dict)  # by the name of the record
    migrated_host: Optional[str] = None  # the only host of format 1, whose rows have the number 0
