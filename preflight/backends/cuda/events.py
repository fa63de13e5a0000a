"""The errors that NVIDIA's kernel modules have logged."""

from __future__ import annotations

import re

from preflight.backends.cuda import xids
from preflight.backends.sensors import Event
from preflight.host import kernel_log

_SWITCH = re.compile(r"SXid \([^)]*\): (\d{1,6}), Fatal,? ?(.*)")
# Xid 154 also announces that no action is needed any more.
_ALL_CLEAR = "to 0x0 (None)"


def logged() -> list[Event]:
    """Oldest first. A switch's event has no `pci`, since it concerns every GPU."""
    events: list[Event] = []
    for age, line in kernel_log.messages():
        if line.startswith("NVRM: loading NVIDIA"):
            events = [event._replace(restarted=True) for event in events]
        elif (match := xids.LINE.search(line)) and _ALL_CLEAR not in line:
            number = int(match["number"])
            kind, cause, meaning = xids.XIDS.get(number, xids.UNLISTED)
            name = f"Xid {number} ({meaning})"
            events.append(
                Event(number, name, kind, cause, age, match["pci"], match["detail"], False)
            )
        elif match := _SWITCH.search(line):
            name = f"SXid {match[1]} (a fatal NVSwitch error)"
            events.append(
                Event(int(match[1]), name, "suspect", "link-fault", age, "", match[2], False)
            )
    return events
