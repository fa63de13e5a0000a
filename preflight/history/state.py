"""What the history remembers from run to run. It is stored as JSON, so fields may only be added."""

from dataclasses import dataclass, field
from typing import Optional

from preflight.core.severity import Status

HEALTHY, GONE = "healthy", "missing"


@dataclass
class Fault:
    """A check that found a device faulty, and has not passed since."""

    cause: str
    summary: str
    started: str  # of the last run in which it failed
    level: str  # of that run
    memory: Optional[tuple[float, bool]] = None  # `--memory` in that run, and if it is a percentage
    duration: float = 0  # `--duration`, at the deep level


@dataclass
class Problem:
    """A warning or a failure of a check."""

    status: Status
    cause: Optional[str]


@dataclass
class DeviceState:
    """One device."""

    id: str = ""  # as of the last run that saw it
    name: str = ""
    uuid: Optional[str] = None
    pci: Optional[str] = None
    serial: Optional[str] = None
    last_seen: str = ""
    last_probed: Optional[str] = None
    outcome: str = HEALTHY  # its verdict and causes when it was last checked
    faults: dict[str, Fault] = field(default_factory=dict)  # by check
    problems: dict[str, Problem] = field(default_factory=dict)  # the others, also by check
    counters: dict[str, tuple[float, int]] = field(default_factory=dict)  # value and Unix time
    rates: dict[str, list[float]] = field(default_factory=dict)  # the latest that were normal


@dataclass
class State:
    """The host, and its devices by their keys."""

    host: str = ""
    driver: dict[str, str] = field(default_factory=dict)  # the version, by back end
    # A view is a way to see the host, such as one `--device` in one container.
    outcomes: dict[str, str] = field(default_factory=dict)  # of the host's own checks, by view
    views: dict[str, list[str]] = field(default_factory=dict)  # the keys that each should have
    counters: dict[str, tuple[float, int]] = field(default_factory=dict)  # as a device has them
    untold: list[str] = field(default_factory=list)  # changes that only `pick` or `run` has seen
    devices: dict[str, DeviceState] = field(default_factory=dict)
