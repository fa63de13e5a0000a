"""Check the kernel log for recent hardware errors (Xids). Errors caused by jobs do not count."""

from preflight.backends.base.protocol import Device
from preflight.backends.base.sensors import Event
from preflight.core import text
from preflight.core.causes import HOW_TO_RESET
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.metrics import EVENT_AGE, RESET_LOGGED
from preflight.core.options import Options

_MAX_EVENTS_KEPT = 20


def _describe(event: Event) -> str:
    return f"{event.name} {text.duration(round(event.age))} ago: {text.clip(event.detail, 160)}"


def _judge(events: list[Event], options: Options) -> Finding:
    data = {"events": [event._asdict() for event in events[-_MAX_EVENTS_KEPT:]]}
    relevant = [event for event in events if event.kind in ("hardware", "suspect")]
    fatal = [event for event in relevant if event.kind == "hardware" and not event.cleared]
    if not relevant:
        faults = sum(event.kind == "application" for event in events)
        jobs = f"; {text.pluralize(faults, 'application fault')}" if faults else ""
        return passed(
            f"no hardware event in the last {text.duration(options.xid_window)}{jobs}", **data
        )
    first = (fatal or relevant)[0]  # later events are often caused by the first
    summary = _describe(first) + (f"; and {len(relevant) - 1} more" if len(relevant) > 1 else "")
    window = text.duration(options.xid_window)
    end = f"An event is reported until the host reboots, or until it is {window} old."
    if fatal:
        fix = (
            f"Take the device out of service, and reset it or reboot the host. {end} {HOW_TO_RESET}"
        )
        return failed(first.cause, summary, fix, data=data)
    summary += f". {first.cleared}" if first.cleared else ""
    return warned(
        first.cause,
        summary,
        f"Check the kernel log (`sudo dmesg`) later, to see whether the event happens again. {end}",
        data=data,
    )


def run(device: Device, options: Options) -> Finding:
    events = [event for event in device.sensors.events() if event.number not in options.ignore_xid]
    finding = _judge([event for event in events if event.age <= options.xid_window], options)
    if hardware := [event for event in events if event.kind == "hardware"]:
        age, is_reset = round(hardware[-1].age), int(hardware[-1].is_reset_logged)
        return finding.with_metrics(**{EVENT_AGE: age, RESET_LOGGED: is_reset})
    return finding
