"""How a vendor's software is set up on this host. It can be read even if the driver fails."""

from __future__ import annotations

from typing import NamedTuple

from preflight.backends.base.types import Identity
from preflight.core.errors import Unavailable
from preflight.core.values import Slot, slot_of
from preflight.host.pci import Function


class DriverStatus(NamedTuple):
    """Whether the driver started, which devices it lists, and which of them the job wants."""

    devices: tuple[Identity, ...]  # those that it lists
    failure_cause: str | None  # the cause, if it did not start
    wants_all: bool  # the job would use any device that it listed
    wanted_slots: tuple[Slot, ...] = ()  # those that `--device` names by PCI address

    @property
    def slots(self) -> set[Slot]:
        """The PCI slots of the listed devices."""
        return {slot_of(device.pci) for device in self.devices if device.pci}


class Nodes(NamedTuple):
    """The device nodes that a job needs."""

    shared: tuple[str, ...]  # every process needs these, where they exist
    own: tuple[str, ...]  # one for each device that may be the job's


class Versions(NamedTuple):
    """The versions of the driver's kernel module and of its library."""

    module: str | None  # None if it is not loaded
    library: str | None
    path: str | None
    monitor_differs: bool  # the telemetry library reports a version mismatch with the module


class Stub(NamedTuple):
    """A link-time stub that the loader would load in place of the real library."""

    path: str
    essential: bool  # every job loads a library of this name


class Visibility(NamedTuple):
    """How the driver parses its visibility variable, such as CUDA_VISIBLE_DEVICES."""

    variable: str
    value: str | None
    entries: tuple[str, ...] = ()  # as the driver reads them, up to where it stops
    flaw: str | None = None  # why the driver does not read the value as intended
    outer: str | None = None  # a variable that applies first, so the indices count only its devices

    def entry(self, ordinal: int) -> tuple[str, str]:
        """Return the variable, and the value that makes only this device visible."""
        return self.variable, self.entries[ordinal] if ordinal < len(self.entries) else str(ordinal)


class Unlisted(NamedTuple):
    """A device that is installed, but that the driver does not offer."""

    reason: str
    pci: str | None = None
    name: str | None = None  # in the vendor's own tool
    cause: str = "device-lost"
    fix: str | None = None
    xid: int | None = None  # the logged event that is the evidence
    age: float = 0  # of that event, in seconds
    cleared: bool = False  # the log shows a reset or a reload of the driver since then


class Inventory(NamedTuple):
    """The devices as the vendor's monitoring library lists them."""

    answering: list[str]  # PCI addresses
    unlisted: list[Unlisted]


def _not_read(what: str) -> Unavailable:
    return Unavailable(f"this back end does not read {what}")


class Installation:
    """A vendor's driver and toolkit on this host. A back end overrides what it can read."""

    log_pattern: str | None = None  # it matches the driver's lines in the kernel log

    def functions(self) -> list[Function]:
        """List the vendor's accelerators on the PCI bus."""
        raise _not_read("the PCI bus")

    def nodes(self, status: DriverStatus) -> Nodes:
        raise _not_read("device nodes")

    def versions(self) -> Versions:
        raise _not_read("the driver's versions")

    def stubs(self) -> list[Stub]:
        raise _not_read("the library path")

    def visibility(self) -> Visibility:
        raise _not_read("a visibility variable")

    def debug_variables(self) -> list[str]:
        """List the variables that are set, and attach a debugger or a profiler to every process."""
        raise _not_read("debugger variables")

    def operator_package(self, chip: str) -> tuple[str, bool]:
        """Return the folder for a chip's operator binaries, and whether they are installed."""
        raise _not_read("operator packages")

    def inventory(self, status: DriverStatus, compare: bool) -> Inventory:
        """List the monitoring library's devices.

        With `compare`, a device that answers but is not in `status` also counts as unlisted.
        """
        raise _not_read("a monitoring library's list of devices")

    def device_nodes(self) -> list[str]:
        """List the node of each device that this process can see in /dev."""
        return []

    def monitoring_damage(self) -> str | None:
        """Say why the monitoring library cannot be loaded, if its file is damaged."""
        return None

    def logged_losses(self) -> list[Unlisted]:
        """List the devices that the kernel log reports as lost or not started, oldest first."""
        return []

    def is_set_aside(self, address: str) -> bool:
        """Tell whether a device with a driver is deliberately hidden from this process."""
        return False
