"""Reads the amdgpu driver's files for one card. All of its partitions share them.

Never read `xgmi_error`: that clears it, and the site's own monitoring would miss the error.
"""

from __future__ import annotations

import errno
import glob
import os
from collections.abc import Callable

from preflight.backends.base import codes
from preflight.core.errors import Unavailable
from preflight.process import watchdog


def _content(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read().strip()


def _command_register(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return file.read(6)[4:].hex()


class Card:
    """A card's folder in sysfs. A read may wait for its firmware, so each one has a deadline."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def names(self, pattern: str) -> list[str]:
        paths = glob.glob(f"{self._folder}/{pattern}")
        return sorted(path.removeprefix(f"{self._folder}/") for path in paths)

    def text(self, name: str, read: Callable[[str], str] = _content) -> str:
        call = f"reading amdgpu's {os.path.basename(name)}"
        try:
            return str(watchdog.call(call, read, f"{self._folder}/{name}", monitoring=True))
        except FileNotFoundError:
            raise Unavailable(f"the driver has no {name} for this GPU") from None
        except OSError as error:
            if error.errno != errno.EOPNOTSUPP:  # a fault may hide behind it, as during a reset
                codes.failed_queries.add(call)
            raise Unavailable(f"{call}: {error.strerror}") from None

    def number(self, name: str) -> int:
        if not (value := self.text(name)).lstrip("-").isdecimal():
            raise Unavailable(f"{name} holds no number")
        return int(value)

    def answers_on_bus(self) -> bool:
        """A function that has left the bus reads as all ones."""
        return self.text("config", _command_register) != "ffff"
