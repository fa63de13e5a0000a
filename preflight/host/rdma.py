"""The ports of InfiniBand, RoCE and EFA cards, as sysfs shows them to any user."""

from __future__ import annotations

import contextlib
import os
import re
from typing import NamedTuple

from preflight.host.procfs import read
from preflight.process.watchdog import guard

CARDS, _VERBS = "/sys/class/infiniband", "/sys/class/infiniband_verbs"
# Any increase of these is a fault. The first four are InfiniBand's and RoCE's, and the rest EFA's.
_COUNTERS = (
    "counters/link_downed",
    "counters/link_error_recovery",
    "counters/local_link_integrity_errors",
    "counters/excessive_buffer_overrun_errors",
    "hw_counters/unresponsive_remote_events",
    "hw_counters/impaired_remote_conn_events",
)


class Port(NamedTuple):
    """One port of one card."""

    card: str
    number: int
    state: str  # such as ACTIVE, DOWN, or INIT while it waits for the subnet manager
    physical: str  # such as LinkUp, Polling with no partner, or Disabled
    gbit_per_s: float | None
    link_layer: str
    board: str
    function: str  # of its PCI address. Many cards show their second port as function 1.
    is_virtual: bool
    node: str | None  # through which a job uses it

    @property
    def name(self) -> str:
        return f"{self.card}:{self.number}"

    @property
    def is_active(self) -> bool:
        return self.state == "ACTIVE"


def _listed(folder: str) -> list[str]:
    """List a folder with mlx5_2 before mlx5_10."""
    try:
        return sorted(os.listdir(folder), key=lambda name: (len(name), name))
    except OSError:
        return []


def _word(path: str) -> str:
    """Return the word of a file such as `4: ACTIVE`."""
    return read(path).rpartition(": ")[2]


def _ports_of(folder: str, card: str, node: str | None) -> list[Port]:
    function = ""
    with contextlib.suppress(OSError):
        function = os.readlink(f"{folder}/device").rpartition(".")[2]
    board = read(f"{folder}/board_id") or read(f"{folder}/device/device")
    is_virtual, found = os.path.islink(f"{folder}/device/physfn"), []
    for number in filter(str.isdecimal, _listed(f"{folder}/ports")):
        port = f"{folder}/ports/{number}"
        rate = re.match(r"\d+(\.\d+)?", read(f"{port}/rate"))
        states = (_word(f"{port}/state"), _word(f"{port}/phys_state"))
        link = (float(rate[0]) if rate else None, read(f"{port}/link_layer"))
        found.append(Port(card, int(number), *states, *link, board, function, is_virtual, node))
    return found


def ports(cards: str = CARDS) -> list[Port]:
    nodes = {read(f"{_VERBS}/{name}/ibdev"): f"/dev/infiniband/{name}" for name in _listed(_VERBS)}
    found = []
    for card in _listed(cards):
        with guard(f"reading {cards}/{card}", on_device=False):  # these files ask its firmware
            found += _ports_of(f"{cards}/{card}", card, nodes.get(card))
    return found


def counters(port: Port, cards: str = CARDS) -> dict[str, int]:
    """Read a port's error counters. Stop at a failed read, since the kernel logs each one."""
    found = {}
    with guard(f"reading the counters of {port.name}", on_device=False):
        for name in _COUNTERS:
            if os.path.exists(path := f"{cards}/{port.card}/ports/{port.number}/{name}"):
                if not (value := read(path)).isdecimal():
                    break
                found[os.path.basename(name)] = int(value)
    return found
