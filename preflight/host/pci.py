"""The PCI bus, as sysfs shows it."""

from __future__ import annotations

import contextlib
import os
from typing import NamedTuple

from preflight.errors import Unavailable
from preflight.host.files import read

_DEVICES = "/sys/bus/pci/devices"
# Made for a virtual machine to use, so the host's lack of a driver is meant.
_PASSED_THROUGH = ("vfio-pci", "pci-stub", "pciback")


class Function(NamedTuple):
    address: str
    driver: str | None
    usable: bool  # its driver is one that jobs can use


def functions(
    vendor: str, classes: tuple[str, ...], other_drivers: tuple[str, ...]
) -> list[Function]:
    """`other_drivers` are those that can hold such a device without serving jobs."""
    try:
        addresses = sorted(os.listdir(_DEVICES))
    except OSError:
        raise Unavailable(f"{_DEVICES} cannot be read") from None
    found = []
    for address in addresses:
        folder, driver = f"{_DEVICES}/{address}", None
        if read(f"{folder}/vendor") == vendor and read(f"{folder}/class").startswith(classes):
            with contextlib.suppress(OSError):
                driver = os.path.basename(os.readlink(f"{folder}/driver"))
            if driver not in _PASSED_THROUGH:
                found.append(Function(address, driver, driver not in (None, *other_drivers)))
    return found


def slot_width(address: str) -> int | None:
    """The lanes of the port that a device is plugged into."""
    width = read(f"{_DEVICES}/{address}/../max_link_width")
    return int(width) if width.isdigit() and int(width) else None


def slot_of(address: str) -> tuple[int, ...]:
    """(domain, bus, device): sources pad an address differently, and some omit the function."""
    return tuple(int(part, 16) for part in address.partition(".")[0].split(":"))
