"""A device's telemetry readings. They need no context, and any of them may be unavailable."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

from preflight.core.errors import DeviceError, Unavailable

_Value = TypeVar("_Value")


class Labels(NamedTuple):
    """What a repair ticket needs to identify a device."""

    serial: str | None = None
    board: str | None = None  # the board's part number or id
    firmware: str | None = None
    driver: str | None = None
    smi_id: str | None = None  # the id that nvidia-smi or npu-smi shows
    is_firmware_slow: bool = False  # if so, it is omitted here, and `Sensors.firmware` reads it


class Health(NamedTuple):
    """The health level that the driver reports. `unknown` means an unexpected query error."""

    level: Literal["normal", "minor", "major", "critical", "needs-reset", "absent", "unknown"]
    alarms: tuple[str, ...] = ()


class Ecc(NamedTuple):
    """The ECC mode and the counts of memory errors."""

    enabled: bool
    uncorrectable: int = 0  # since the driver started
    correctable: int | None = None  # also since the driver started
    lifetime_uncorrectable: int | None = None
    worn_out: bool = False  # by the vendor's own limit on lifetime errors
    outlasts_reset: bool = False  # only a reload of the driver sets the counts to zero


class Repairs(NamedTuple):
    """Bad memory that was taken out of use."""

    unit: Literal["row", "page"]
    done: int | None  # None where it cannot be counted
    pending: tuple[str, ...] = ()  # the kinds of part that wait for a reset, such as "row"
    failed: bool = False
    has_spares: bool = True  # if False, the driver has its own limit, and logs when it is near


class Thermals(NamedTuple):
    """The temperature, and the reasons why the clocks are reduced."""

    celsius: int | None
    slows_at: int | None = None
    forced: tuple[str, ...] = ()  # slowdowns by which the hardware protects itself
    slowdowns: tuple[str, ...] = ()  # milder ones, which a healthy device can show briefly
    milliwatts: int | None = None
    milliwatt_limit: int | None = None
    mhz: int | None = None  # the clock of the compute units
    more: dict[str, Any] | None = None  # only shown in the report


class Clocks(NamedTuple):
    """The clocks, their highest values, and the settings that hold them down."""

    mhz: int | None  # of the compute units
    max_mhz: int | None
    memory_mhz: int | None = None
    max_memory_mhz: int | None = None
    is_locked: bool = False  # an administrator's clock setting limits the clock
    is_at_power_limit: bool = False


class PowerLimit(NamedTuple):
    """The power limit that is in force, and the board's default."""

    milliwatts: int
    default_milliwatts: int


class Pcie(NamedTuple):
    """The width, generation and replay counts of the PCIe link."""

    width: int
    most_width: int  # the maximum of the card, and of its slot if that is known
    slot_known: bool
    active: bool  # the link is not saving power, so its width is its real one
    generation: int | None
    most_generation: int | None
    replays: int | None  # since the device was reset
    new_replays: int  # since this run first read them
    watched_seconds: float
    is_at_full_power: bool = False  # so its generation is its real one too

    def __str__(self) -> str:
        words = f"x{self.width} of x{self.most_width}"
        if self.generation and self.most_generation:
            words += f", generation {self.generation} of {self.most_generation}"
        return words


class Links(NamedTuple):
    """The links to other devices, such as NVLink. A counter is None if it is not reported."""

    kind: str
    up: int
    total: int
    broken: str | None = None  # a link that is meant to be up, and is not
    failures: int | None = None  # errors that took a link down, since the driver started
    new_recoveries: int | None = None  # links that retrained and came back, during this run
    new_corrected: int | None = None  # transfers that were sent again, during this run
    comparable: bool = True  # its peers should have as many links up
    ping_answered: bool | None = None  # the driver's own ping from the device's network port
    has_carrier: bool | None = None  # that port's own link is up
    narrowed: int = 0  # links that are up, but have lost lanes
    # Only if the device is built to have links, and has none up: the links that are up on each
    # other device of its model in the host, whether or not the job has that device.
    up_on_others: tuple[int, ...] = ()
    lacks_peer_access: bool = False  # it shares a switch with other devices, but can reach none


class Fabric(NamedTuple):
    """The state of a GPU's registration with the NVSwitch fabric."""

    state: Literal["ready", "not started", "still starting", "failed", "limited", "unhealthy"]
    detail: str = ""
    domain: str | None = None  # the same on all hosts that NVLink joins, as in one GB200 rack


class ChipOverride(NamedTuple):
    """A setting that makes the runtime take the device for another chip."""

    summary: str
    can_work: bool


class Modes(NamedTuple):
    """The settings that an administrator controls: compute mode, MIG and licence."""

    sharing: Literal["shared", "exclusive", "prohibited"]
    persistent: bool | None
    is_partition: bool
    partitioning_changes: bool  # at the next reset
    unlicensed: bool = False  # a virtual device that has no licence
    # Its speed depends on users of the card that it cannot see, such as other virtual machines.
    is_virtual: bool = False
    chip_override: ChipOverride | None = None


# `hardware` fails the device, `suspect` warns, and the other two do not count.
EventKind = Literal["hardware", "suspect", "application", "information"]


class Event(NamedTuple):
    """An error that the driver logged."""

    number: int
    name: str
    kind: EventKind
    cause: str
    age: float
    pci: str
    detail: str
    cleared: str | None = None  # what shows that the device has been reset since
    partition: int | None = None  # the one partition of the device that it concerns
    is_reset_logged: bool = False  # if False, `cleared` is inferred from the device's state


class CounterGrowth:
    """Tells how much counters have grown since this process first read them."""

    def __init__(self) -> None:
        self._first: dict[str, int] = {}
        self._started = time.monotonic()

    def of(self, name: str, value: int | None) -> int | None:
        return None if value is None else max(value - self._first.setdefault(name, value), 0)

    def seconds(self) -> float:
        return time.monotonic() - self._started


def optional(read: Callable[..., _Value], *arguments: object) -> _Value | None:
    """Call `read`, and return None if the reading is unavailable."""
    try:
        return read(*arguments)
    except Unavailable:
        return None


def if_readable(read: Callable[..., _Value], *arguments: object) -> _Value | None:
    """Like `optional`, but also None for a lost device, which another check reports."""
    try:
        return read(*arguments)
    except (DeviceError, Unavailable):
        return None


def _not_reported(what: str) -> Unavailable:
    return Unavailable(f"this kind of device does not report {what}")


class Sensors:
    """A device's telemetry readings. A back end overrides those that its devices have."""

    pci_address: str | None = None

    @functools.cached_property
    def growth(self) -> CounterGrowth:
        return CounterGrowth()

    def labels(self) -> Labels:
        return Labels()

    def firmware(self) -> str | None:
        """Read the firmware version. This is called only if the labels say `is_firmware_slow`."""
        raise _not_reported("its firmware version")

    def health(self) -> Health:
        raise _not_reported("its health")

    def ecc(self) -> Ecc:
        raise _not_reported("ECC errors")

    def repairs(self) -> Repairs:
        raise _not_reported("memory repairs")

    def thermals(self) -> Thermals:
        raise _not_reported("its temperature")

    def clocks(self) -> Clocks:
        raise _not_reported("its clocks")

    def power_limit(self) -> PowerLimit:
        raise _not_reported("its power limit")

    def pcie(self) -> Pcie:
        raise _not_reported("its PCIe link")

    def links(self) -> Links:
        raise _not_reported("links to other devices")

    def switch_gb_per_s(self) -> float:
        """Return the theoretical rate, in one direction, of the links that are up to a switch."""
        raise _not_reported("links to a switch")

    def fabric(self) -> Fabric:
        raise _not_reported("the state of a fabric")

    def modes(self) -> Modes:
        raise _not_reported("its modes")

    def inforom_is_valid(self) -> bool:
        raise _not_reported("the state of an InfoROM")

    def events(self) -> list[Event]:
        """List the errors that the driver logged, oldest first."""
        raise _not_reported("errors in the kernel log")
