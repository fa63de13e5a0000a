"""Recent errors of this device in the kernel log. An application's own never count."""

from __future__ import annotations

from preflight.backends.base.protocol import Device
from preflight.backends.base.sensors import Event
from preflight.core import text
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options

_KEPT = 20


def _describe(event: Event) -> str:
    return f"{event.name} {text.duration(round(event.age))} ago: {text.clip(event.detail, 160)}"


def run(device: Device, options: Options) -> Finding:
    events = [
        event
        for event in device.sensors.events()
        if event.age <= options.xid_window and event.number not in options.ignore_xid
    ]
    data = {"events": [event._asdict() for event in events[-_KEPT:]]}
    ours = [event for event in events if event.kind in ("hardware", "suspect")]
    grave = [event for event in ours if event.kind == "hardware" and not event.cleared]
    if not ours:
        faults = sum(event.kind == "application" for event in events)
        jobs = f"; {text.pluralize(faults, 'fault')} of applications" if faults else ""
        return passed(
            f"no hardware event in the last {text.duration(options.xid_window)}{jobs}", **data
        )
    first = (grave or ours)[0]  # those after it are often its echoes
    summary = _describe(first) + (f"; and {len(ours) - 1} more" if len(ours) > 1 else "")
    ignore = f"If it has been dealt with, pass --ignore-xid {first.number}."
    if grave:
        fix = f"Take the device out of service, and reset it or reboot. {ignore}"
        return failed(first.cause, summary, fix, data=data)
    summary += f". {first.cleared}" if first.cleared else ""
    return warned(first.cause, summary, f"Watch for it to recur. {ignore}", data=data)
