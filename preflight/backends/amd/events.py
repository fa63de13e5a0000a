"""The errors that the amdgpu driver has logged. The messages are those of Linux 6.12."""

from __future__ import annotations

import re
from typing import NamedTuple

from preflight.backends.base.installation import Unlisted
from preflight.backends.base.sensors import Event, EventKind
from preflight.host import kernel_log

_LINE = re.compile(r"amdgpu ([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]): (?:amdgpu: )?(.*)")
_WAS_RESET = re.compile(r"GPU reset\(\d+\) succeeded")
_DRIVER_LOADED = re.compile(r"Initialized amdgpu .* for (\S+) on minor")
# A line with "in total" repeats an old count whenever someone reads the counters.
_UNCORRECTABLE = r"\b[1-9]\d* (?:new )?uncorrectable hardware errors detected in (?!total)"
_WORN_OUT = "too many retired pages"


class _Message(NamedTuple):
    pattern: str
    name: str
    kind: EventKind
    cause: str


# The first match counts. A reset proves no fault: a job can cause one, and the driver resets all
# the GPUs that xGMI joins. For the same reason, a fatal error with no count blames no GPU.
_MESSAGES = (
    _Message(r"GPU reset\(\d+\) failed", "a failed reset", "hardware", "device-lost"),
    _Message("device lost from bus", "the GPU fell off the bus", "hardware", "device-lost"),
    _Message(_UNCORRECTABLE + "xgmi", "an uncorrectable xGMI error", "suspect", "link-fault"),
    _Message(_UNCORRECTABLE, "an uncorrectable RAS error", "hardware", "memory-fault"),
    _Message(r"\d+ (?:exceed|reaches) threshold", _WORN_OUT, "hardware", "memory-fault"),
    _Message("exceeds 90% of threshold", f"nearly {_WORN_OUT}", "suspect", "memory-fault"),
    _Message("ERREVENT_ATHUB_INTERRUPT", "a fatal RAS error", "suspect", "hardware-alarm"),
    _Message("poison (?:is )?consum", "a read of poisoned data", "suspect", "memory-fault"),
    _Message(r"CTF\) detected", "a critical temperature", "hardware", "hardware-alarm"),
    _Message(
        r"ring (?:gfx\S* timeout|\S+ timeout, but soft)", "a job's hang", "application", "hang"
    ),
    _Message(r"ring \S+ timeout", "a ring time-out", "suspect", "hang"),
    _Message("in (?:an )?unrecoverable state", "a queue that did not stop", "suspect", "hang"),
    _Message(r"GPU reset begin!\. Source: +5", "a requested reset", "information", "device-lost"),
    _Message("GPU reset begin", "a reset", "suspect", "device-lost"),
    _Message("page fault", "an invalid memory access by a job", "application", "kernel-fault"),
)


def _cleared(events: list[Event], address: str, how: str) -> list[Event]:
    """Mark a GPU's earlier events. No reset gives a worn-out GPU its pages back."""
    return [
        event._replace(cleared=how, is_reset_logged=True)
        if event.pci == address and event.name != _WORN_OUT
        else event
        for event in events
    ]


def logged() -> list[Event]:
    """List the errors, oldest first. They have no numbers, so each has the number 0."""
    events: list[Event] = []
    for age, line in kernel_log.messages():
        if loaded := _DRIVER_LOADED.search(line):
            events = _cleared(events, loaded[1], "The driver has been reloaded since then")
        elif not (match := _LINE.match(line)):
            continue
        elif _WAS_RESET.search(match[2]):
            events = _cleared(events, match[1], "The GPU has been reset since then")
        elif known := next((m for m in _MESSAGES if re.search(m.pattern, match[2])), None):
            events.append(Event(0, known.name, known.kind, known.cause, age, match[1], match[2]))
    return events


def losses() -> list[Unlisted]:
    """Return the GPUs that stopped answering, or that the driver refuses, oldest first."""
    return [
        Unlisted(event.name, event.pci, age=event.age, cleared=bool(event.cleared))
        for event in logged()
        if event.kind == "hardware" and (event.cause == "device-lost" or event.name == _WORN_OUT)
    ]
