"""Reads the settings by which NCCL chooses its RDMA ports, as NCCL reads them."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from preflight.host import procfs

HCA, DISABLE = "NCCL_IB_HCA", "NCCL_IB_DISABLE"
_FILES = ("nccl.conf", "rccl.conf")  # RCCL has NCCL's variables, but its own files


def setting(name: str) -> str:
    """The environment comes first, then the user's file, and then the host's."""
    named = os.environ.get("NCCL_CONF_FILE")
    own = [named] if named else [os.path.expanduser(f"~/.{file}") for file in _FILES]
    paths = [*own, *(f"/etc/{file}" for file in _FILES)]
    sources = (os.environ, *(procfs.fields(path, "=") for path in paths))
    return next((source[name] for source in sources if name in source), "")


class Entry(NamedTuple):
    """One item of the list, such as `mlx5` or `mlx5_0:1`."""

    card: str
    port: int | None

    def __str__(self) -> str:
        return self.card if self.port is None else f"{self.card}:{self.port}"


class PortFilter:
    """A value of NCCL_IB_HCA. `^` excludes the entries, and `=` makes them whole names."""

    def __init__(self, value: str) -> None:
        self._excludes = value.startswith("^")
        self._is_exact = value.removeprefix("^").startswith("=")
        items = re.findall(
            r"([^,:]+)(?::(\d{1,9}))?[^,]*", value.removeprefix("^").removeprefix("=")
        )
        self._entries = [Entry(card, int(port) if port else None) for card, port in items]

    @property
    def wanted(self) -> list[Entry]:
        return [] if self._excludes else self._entries

    def matches(self, entry: Entry, card: str, port: int) -> bool:
        is_card = card == entry.card if self._is_exact else card.startswith(entry.card)
        return is_card and entry.port in (None, port)

    def selects(self, card: str, port: int) -> bool:
        is_listed = any(self.matches(entry, card, port) for entry in self._entries)
        return (is_listed or not self._entries) != self._excludes

    def names(self, card: str, port: int) -> bool:
        """Tell whether the job gives the full name of this card, and not only a prefix."""
        return any(entry.card == card and entry.port in (None, port) for entry in self.wanted)
