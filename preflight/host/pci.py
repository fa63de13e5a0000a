"""The PCI bus, as sysfs shows it."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from preflight.core.errors import Unavailable
from preflight.core.values import address_of, slot_of
from preflight.host.procfs import fields, read

_DEVICES = "/sys/bus/pci/devices"
# These drivers reserve a device for a virtual machine, so it needs no driver on the host.
_PASSED_THROUGH = ("vfio-pci", "pci-stub", "pciback")
# Red Hat (QEMU), Amazon, VMware, Google and Microsoft. Their ports are emulated by a hypervisor.
_EMULATED_PORT_VENDORS = ("0x1b36", "0x1d0f", "0x15ad", "0x1ae0", "0x1414")
# The rate of one lane in one direction, by generation, and the generation by its GT/s.
_LANE_GB_PER_S = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.563}
_GENERATIONS = {"2.5": 1, "5": 2, "8": 3, "16": 4, "32": 5, "64": 6}
_NODES = "/sys/devices/system/node"


class Function(NamedTuple):
    """A PCI function, and the kernel driver that is bound to it."""

    address: str
    model: str  # the PCI device id
    driver: str | None
    usable: bool  # its driver is one that jobs can use


def folder_of(address: str) -> str:
    return f"{_DEVICES}/{address}"


def _driver_of(address: str) -> str | None:
    with contextlib.suppress(OSError):
        return os.path.basename(os.readlink(f"{_DEVICES}/{address}/driver"))
    return None


def is_passed_through(address: str) -> bool:
    """Tell whether the device is reserved for a virtual machine."""
    return _driver_of(address_of(slot_of(address))) in _PASSED_THROUGH


def _is_meant_to_be_unbound(folder: str) -> bool:
    is_virtual_function = os.path.islink(f"{folder}/physfn")
    return is_virtual_function or read(f"{folder}/driver_override") not in ("", "(null)")


def functions(
    vendors: tuple[str, ...], classes: tuple[str, ...], other_drivers: tuple[str, ...] = ()
) -> list[Function]:
    """List these vendors' functions of these classes, apart from those kept for other uses.

    `other_drivers` are those that can hold such a device without serving jobs.
    """
    try:
        addresses = sorted(os.listdir(_DEVICES))
    except OSError:
        raise Unavailable(f"{_DEVICES} cannot be read") from None
    found = []
    for address in addresses:
        folder = f"{_DEVICES}/{address}"
        if read(f"{folder}/vendor") in vendors and read(f"{folder}/class").startswith(classes):
            driver = _driver_of(address)
            if driver not in _PASSED_THROUGH and (driver or not _is_meant_to_be_unbound(folder)):
                usable = driver not in (None, *other_drivers)
                found.append(Function(address, read(f"{folder}/device"), driver, usable))
    return found


class Errors(NamedTuple):
    """The errors that one function has reported since the host started (PCIe's AER)."""

    corrected: int
    uncorrected: int


def _count(path: str, total: str, harmless: str) -> int | None:
    counts = {name: int(value) for name, value in fields(path, " ").items() if value.isdecimal()}
    return max(counts[total] - counts.get(harmless, 0), 0) if total in counts else None


def errors_on_path(address: str) -> dict[str, Errors]:
    """Return the errors of a device, and of each bridge above it that counts them, by address."""
    folder, found = f"{_DEVICES}/{address}", {}
    while read(f"{folder}/vendor"):
        # Software that probes a device causes unsupported requests, which are advisory too.
        corrected = _count(f"{folder}/aer_dev_correctable", "TOTAL_ERR_COR", "NonFatalErr")
        if corrected is not None:
            nonfatal = _count(f"{folder}/aer_dev_nonfatal", "TOTAL_ERR_NONFATAL", "UnsupReq")
            fatal = _count(f"{folder}/aer_dev_fatal", "TOTAL_ERR_FATAL", "")
            name = fields(f"{folder}/uevent", "=").get("PCI_SLOT_NAME", folder)
            found[name] = Errors(corrected, (nonfatal or 0) + (fatal or 0))
        folder += "/.."
    return found


def link_gb_per_s(width: int, generation: int | None) -> float:
    """Return a link's theoretical rate in one direction, or 0 if that is not known."""
    return width * _LANE_GB_PER_S.get(generation or 0, 0)


def _real_width(port: str) -> int | None:
    width = read(f"{port}/max_link_width")
    is_real = read(f"{port}/vendor") not in _EMULATED_PORT_VENDORS
    return int(width) if is_real and width.isdigit() and int(width) else None


def slot_width(address: str) -> int | None:
    """Return the lane count of a device's slot, or None if the real slot is not visible."""
    return _real_width(f"{_DEVICES}/{address}/..")


def _generation(path: str) -> int | None:
    return _GENERATIONS.get(read(path).partition(" ")[0].removesuffix(".0"))


class Link(NamedTuple):
    """A PCIe link. Its maxima are those of the card, and of its slot if that is known."""

    width: int
    most_width: int
    generation: int
    most_generation: int
    slot_known: bool


def outer_link(address: str, vendor: str) -> Link | None:
    """Return the link between a card and its slot, above the bridges that are on the card."""
    port = folder_of(address)
    while read(f"{port}/../vendor") == vendor:
        port += "/.."
    width, most_width = read(f"{port}/current_link_width"), _real_width(port)
    generation, most = (_generation(f"{port}/{kind}_link_speed") for kind in ("current", "max"))
    if not (width.isdigit() and most_width and generation and most):
        return None
    if slot := _real_width(f"{port}/.."):
        most_width = min(most_width, slot)
        most = min(most, _generation(f"{port}/../max_link_speed") or most)
    return Link(int(width), most_width, generation, most, bool(slot))


def narrowest_gb_per_s(address: str) -> float | None:
    """Return the designed rate of the slowest link above a device, or None if that is hidden."""
    port, rates = f"{_DEVICES}/{address}/..", []
    while read(f"{port}/vendor"):
        rates.append(link_gb_per_s(_real_width(port) or 0, _generation(f"{port}/max_link_speed")))
        port += "/.."
    return min(rates, default=0) or None


def _local_cpus(address: str) -> set[int]:
    """Return the CPUs that this thread may use, and that share a NUMA node with the device."""
    allowed = os.sched_getaffinity(0)
    if not read(f"{_DEVICES}/{address}/numa_node").isdecimal():  # the firmware does not say
        return allowed if read(f"{_NODES}/online") in ("", "0") else set()
    spans = re.findall(r"(\d+)(?:-(\d+))?", read(f"{_DEVICES}/{address}/local_cpulist"))
    return {cpu for cpu in allowed if any(int(a) <= cpu <= int(b or a) for a, b in spans)}


@contextlib.contextmanager
def near(address: str) -> Iterator[bool]:
    """Move this thread to the device's NUMA node, so that memory is allocated there.

    Yields False if that is not possible.
    """
    before, local = os.sched_getaffinity(0), _local_cpus(address)
    os.sched_setaffinity(0, local or before)
    try:
        yield bool(local)
    finally:
        os.sched_setaffinity(0, before)
