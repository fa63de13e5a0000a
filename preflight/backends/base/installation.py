"""How a vendor's software is set up on this host. It can be read even if the driver fails."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from preflight.backends.base.types import Identity
from preflight.core.pci_address import Slot, slot_of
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
    flaw: str | None = None  # why the driver does not read the value as it was meant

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


class Installation:
    """A vendor's driver and toolkit, as they are installed on this host.

    A back end defines each of these as a method if the check that uses it lists that back end in
    `backends`. The methods further down have defaults.
    """

    functions: Callable[[], list[Function]]  # the vendor's accelerators on the PCI bus
    nodes: Callable[[DriverStatus], Nodes]
    versions: Callable[[], Versions]
    stubs: Callable[[], list[Stub]]
    visibility: Callable[[], Visibility]
    # The variables that are set and that attach a debugger or a profiler to every process.
    debug_variables: Callable[[], list[str]]
    # Given a chip: the folder for its operator binaries, and whether they are there.
    operator_package: Callable[[str], tuple[str, bool]]
    # If the flag is set, a device that answers but is not in the status counts as unlisted too.
    inventory: Callable[[DriverStatus, bool], Inventory]

    log_pattern: str | None = None  # it matches the driver's lines in the kernel log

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
