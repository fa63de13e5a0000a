"""How a vendor's software is set up on this host. It can be read even if the driver fails."""

from __future__ import annotations

from typing import NamedTuple

from preflight.backends.sensors import Event
from preflight.errors import Unavailable
from preflight.host.pci import Function


class Standing(NamedTuple):
    """What discovery made of the driver."""

    names: tuple[str, ...]  # of the devices that it lists
    trouble: str | None  # the cause, if it did not start
    wants_all: bool  # the job would use any device that it listed


class Nodes(NamedTuple):
    shared: tuple[str, ...]  # every process needs these, where they exist
    own: tuple[str, ...]  # one for each device that may be the job's


class Versions(NamedTuple):
    module: str | None  # None if it is not loaded
    library: str | None
    path: str | None
    monitor_differs: bool  # the telemetry library refuses the module


class Stub(NamedTuple):
    """A link-time stub that the loader would take for the real library."""

    path: str
    essential: bool  # every job loads a library of this name


class Visibility(NamedTuple):
    variable: str
    value: str | None
    entries: tuple[str, ...] = ()  # as the driver reads them, up to where it stops
    flaw: str | None = None

    def entry(self, ordinal: int) -> tuple[str, str]:
        """The variable, and the value that leaves only this one of the job's devices."""
        return self.variable, self.entries[ordinal] if ordinal < len(self.entries) else str(ordinal)


class Unlisted(NamedTuple):
    """A device that is installed, but that the driver does not offer."""

    name: str
    cause: str
    reason: str
    fix: str | None = None


def _absent() -> Unavailable:
    return Unavailable("this kind of device has no such setting")


class Setup:
    """A back end overrides what applies to it."""

    def functions(self) -> list[Function]:
        """The vendor's accelerators on the PCI bus."""
        raise _absent()

    def nodes(self, standing: Standing) -> Nodes:
        raise _absent()

    def versions(self) -> Versions:
        raise _absent()

    def stubs(self) -> list[Stub]:
        raise _absent()

    def visibility(self) -> Visibility:
        raise _absent()

    def debug_variables(self) -> list[str]:
        """Those that are set, and that attach a debugger or a profiler to every process."""
        raise _absent()

    def operator_package(self, chip: str) -> tuple[str, bool]:
        """Where this chip's operator binaries belong, and whether they are there."""
        raise _absent()

    def unlisted(self) -> list[Unlisted]:
        raise _absent()

    def events(self) -> list[Event]:
        """Of all the host's devices."""
        raise _absent()
