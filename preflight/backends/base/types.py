"""Plain data that back ends return to the supervisor and the checks."""

from __future__ import annotations

from typing import Any, NamedTuple


class PresenceHints(NamedTuple):
    """Hints that a vendor's hardware is meant to be here, found without its driver's help."""

    nodes: list[str]  # device nodes
    driver: bool  # its driver library is installed
    variables: dict[str, str]  # the visibility variables that are set
    named: bool  # one of them names a device
    hidden: bool  # one of them hides every device
    withheld: bool = False  # the scheduler manages these devices, and gave the job none
    # Why `--device all` has no device of this vendor, if the back end can tell without its driver.
    why_absent: str | None = None
    is_data_centre: bool = False  # the devices are no desktop cards, so the host is meant for them


class Driver(NamedTuple):
    """A driver that has started, and how many devices it lists."""

    devices: int
    summary: str
    data: dict[str, Any]
    version: str | None = None  # of the toolkit that it offers


class Identity(NamedTuple):
    """The names and addresses of one device."""

    name: str
    uuid: str | None = None
    pci: str | None = None
    # Names the device in locks and in the history. None means that it needs no lock.
    key: str | None = None
    # The visibility variable, and the entry in it that stands for this device.
    visible_as: tuple[str, str] | None = None
    # The maker of a compute GPU that `--device auto` checks here, unless its own back end has it.
    for_auto: str | None = None
    physical_id: int | None = None  # the number in the name of its device node
    # A further lock, for a device whose key depends on whether a monitoring library answers.
    node_lock: str | None = None
    node_key: str | None = None  # the key that such a device has if the library does not answer
    has_unique_key: bool = False  # no device of another host has this key, as with a UUID
    chip: int = 0  # the chips of one card share its serial number, and this tells them apart
    is_partition: bool = False  # it is a part of a card, and an administrator may change the parts
    layout: int = 0  # the number of partitions, if a card can only be divided into equal ones
    is_integrated_graphics: bool = False  # it is not part of `--device all`
    compile_target: str | None = None  # devices with the same target run the same compiled kernels
    doubt: str | None = None  # why a failed probe may be the fault of a setting

    @property
    def lock_names(self) -> tuple[str, ...]:
        """Return the names of the device's locks. The first is the same in every process."""
        return tuple(filter(None, (self.node_lock, self.key)))


UNIDENTIFIED = Identity("unknown")  # stands for a device that did not answer


class Holder(NamedTuple):
    """A process that the driver lists as using a device."""

    pid: int
    held_bytes: int | None
    # A desktop program or an idle server, which does not compete with a job for the device.
    background: bool = False


class Occupancy(NamedTuple):
    """A device's free and total memory, in bytes, and the processes that use it."""

    free: int
    total: int
    source: str
    # The most that the driver and our own context use on a device that is otherwise idle.
    idle_bytes: int = 0
    holders: tuple[Holder, ...] | None = None  # None where they cannot be listed
    node_prefix: str = ""  # a process that uses the device has a node with this prefix open
    system_memory: bool = False  # the memory is the host's, which others always use
    exclusive: bool = False  # the device admits one process at a time
    measured: bool = True  # if False, free memory is unknown and `free` equals `total`
    provisional: bool = False  # more may be free, and a context on the device would tell
