"""What a device's telemetry can say. None of it needs a context, and any of it may be absent."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

from preflight.errors import Unavailable

_Value = TypeVar("_Value")


class Health(NamedTuple):
    """The vendor's own opinion."""

    level: Literal["normal", "minor", "major", "critical", "needs-reset", "absent"]
    alarms: tuple[str, ...] = ()


class Ecc(NamedTuple):
    enabled: bool
    uncorrectable: int = 0  # since the driver started
    correctable: int | None = None  # likewise
    lifetime_uncorrectable: int | None = None
    worn_out: bool = False  # by the vendor's own limit on lifetime errors


class Repairs(NamedTuple):
    """Bad memory that was taken out of use."""

    unit: Literal["row", "page"]
    done: int
    pending: bool = False
    failed: bool = False


class Thermals(NamedTuple):
    celsius: int | None
    slows_at: int | None = None
    slowdowns: tuple[str, ...] = ()  # those that the hardware or heat forces
    more: dict[str, Any] | None = None  # power, clocks and load, for the record


class Pcie(NamedTuple):
    width: int
    most_width: int  # that both the card and its slot allow
    generation: int | None
    most_generation: int | None
    replays: int | None


class Links(NamedTuple):
    kind: str
    up: int
    total: int
    broken: str | None = None  # a link that is meant to be up, and is not
    recoveries: int = 0  # times that a link had to be retrained
    corrected: int = 0  # transfers that were damaged and sent again


class Fabric(NamedTuple):
    state: Literal["ready", "not started", "still starting", "failed"]
    detail: str = ""


class Modes(NamedTuple):
    sharing: Literal["shared", "exclusive", "prohibited"]
    persistent: bool | None
    is_partition: bool
    partitioning_changes: bool  # at the next reset


class Event(NamedTuple):
    """An error that the driver logged."""

    number: int
    name: str
    kind: Literal["hardware", "suspect", "application"]
    cause: str
    age: float
    pci: str
    detail: str
    restarted: bool  # the driver has been loaded again since


def optional(read: Callable[..., _Value], *arguments: object) -> _Value | None:
    """One reading among several, guarded alone."""
    try:
        return read(*arguments)
    except Unavailable:
        return None


def _absent() -> Unavailable:
    return Unavailable("this kind of device has no such reading")


class Sensors:
    """A back end overrides what its devices have."""

    def health(self) -> Health:
        raise _absent()

    def ecc(self) -> Ecc:
        raise _absent()

    def repairs(self) -> Repairs:
        raise _absent()

    def thermals(self) -> Thermals:
        raise _absent()

    def pcie(self) -> Pcie:
        raise _absent()

    def links(self) -> Links:
        raise _absent()

    def fabric(self) -> Fabric:
        raise _absent()

    def modes(self) -> Modes:
        raise _absent()

    def inforom_is_valid(self) -> bool:
        raise _absent()

    def events(self) -> list[Event]:
        """Oldest first."""
        raise _absent()
