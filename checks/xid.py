"""Recent errors of this device in the kernel log. An application's own never count."""

from __future__ import annotations

from preflight import text
from preflight.backends.protocol import Device
from preflight.backends.sensors import Event
from preflight.finding import Finding, failed, passed, warned
from preflight.options import Options

_KEPT = 20


def recent(events: list[Event], options: Options) -> list[Event]:
    return [e for e in events if e.age <= options.xid_window and e.number not in options.ignore_xid]


def describe(event: Event) -> str:
    return f"{event.name} {text.duration(round(event.age))} ago: {text.clip(event.detail, 160)}"


def run(device: Device, options: Options) -> Finding:
    events = recent(device.sensors.events(), options)
    data = {"events": [event._asdict() for event in events[-_KEPT:]]}
    ours = [event for event in events if event.kind != "application"]
    grave = [event for event in ours if event.kind == "hardware" and not event.restarted]
    if not ours:
        jobs = f"; {text.counted(len(events), 'fault')} of applications" if events else ""
        return passed(
            f"no hardware event in the last {text.duration(options.xid_window)}{jobs}", **data
        )
    first = (grave or ours)[0]  # those after it are often its echoes
    summary = describe(first) + (f"; and {len(ours) - 1} more" if len(ours) > 1 else "")
    ignore = f"If it has been dealt with, pass --ignore-xid {first.number}."
    if grave:
        fix = f"Take the device out of service, and reset it or reboot. {ignore}"
        return failed(first.cause, summary, fix, data=data)
    summary += ". The driver has been loaded again since" if first.restarted else ""
    return warned(first.cause, summary, f"Watch for it to recur. {ignore}", data=data)
