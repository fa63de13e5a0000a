"""Check that the links to other devices are up and free of errors."""

from __future__ import annotations

from preflight.backends.base.protocol import Device
from preflight.backends.base.sensors import Links
from preflight.core import limits, text
from preflight.core.errors import NotFitted
from preflight.core.finding import Finding, passed, skipped, warned
from preflight.core.metrics import HAS_LINKS
from preflight.core.options import Options

_FIX = "Only jobs with several devices need the link. Check its bridge, cable and switch port."
_FIX_NONE_UP = (
    "A job with several devices cannot use this device. Reset the device or reboot the host. Then "
    "check its baseboard."
)
_FIX_ALL_DOWN = (
    "Check that the fabric manager is running (`systemctl status nvidia-fabricmanager`), and that "
    "NVLink is not turned off in the driver."
)
_FIX_PEER_ACCESS = (
    "Stop the host's jobs. Then restart the fabric manager (`sudo systemctl restart "
    "nvidia-fabricmanager`), or reboot the host. Until then, NCCL may refuse to start."
)
_FIX_PORT = "Check the port's cable and its switch port."


def _errors(links: Links) -> str | None:
    if links.narrowed:
        return f"{text.pluralize(links.narrowed, 'port')} with only part of the lanes"
    if links.failures:
        return f"{text.pluralize(links.failures, 'link failure')} since the driver started"
    if links.new_recoveries:
        return (
            f"a link was retrained {text.pluralize(links.new_recoveries, 'time')} during this run"
        )
    if (links.new_corrected or 0) > limits.MAX_NEW_LINK_ERRORS.value:
        return f"{links.new_corrected} corrected errors during this run"
    return None


def _judge(links: Links, spans_hosts: bool) -> Finding:
    data = links._asdict()
    if links.broken:
        summary = f"the {links.kind} link is down: {links.broken}"
        return warned("link-fault", summary, _FIX, data=data)
    notes = []
    if links.total:
        notes.append(f"{links.up} of {links.total} {links.kind} links are up")
    if most := max(links.up_on_others, default=0):
        summary = f"{notes[0]}, while a peer has {most}"
        return warned(
            "link-fault", summary, _FIX_NONE_UP, data=data, fails_with_several_devices=True
        )
    if links.up_on_others:
        summary = f"{notes[0]}, and none is up on its peers"
        return warned("link-fault", summary, _FIX_ALL_DOWN, data=data)
    if links.lacks_peer_access:
        summary = f"{notes[0]}, but it has no peer access to the other devices on its switch"
        return warned("link-fault", summary, _FIX_PEER_ACCESS, data=data)
    if errors := _errors(links):
        return warned("link-fault", "; ".join([errors, *notes]), _FIX, data=data)
    if spans_hosts and links.has_carrier is False:
        return warned("network-port", "its RoCE port is down", _FIX_PORT, data=data)
    if links.up and links.failures is None and links.new_corrected is None:
        notes.append("their error counts are unknown")
    if links.has_carrier is False:  # a standalone host may have no cable in any port
        notes.append("its RoCE port is down")
    if links.ping_answered is not None:
        notes.append(f"its network port's ping is {'' if links.ping_answered else 'not '}answered")
    summary = "; ".join(notes) or "the driver reports no link fault"
    return passed(summary, **data)


def run(device: Device, options: Options) -> Finding:
    try:
        links = device.sensors.links()
    except NotFitted as reason:
        return skipped(str(reason)).with_metrics(**{HAS_LINKS: 0})
    # Some cards have inactive links by design, so these counts are compared with the peers.
    return _judge(links, options.spans_hosts).with_metrics(
        links_up=links.up if links.total and links.comparable else None,
        roce_ports_up=None if links.has_carrier is None else int(links.has_carrier),
        pings_answered=None if links.ping_answered is None else int(links.ping_answered),
        failures_total=links.failures,
        **{HAS_LINKS: None if links.up else 0},
    )
