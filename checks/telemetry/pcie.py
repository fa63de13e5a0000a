"""Check that the PCIe link has all its lanes, and does not resend many packets."""

from preflight.backends.base.protocol import Device
from preflight.backends.base.sensors import Pcie
from preflight.checks import PCIE
from preflight.core import comparison, limits, metrics
from preflight.core.finding import Finding, passed, warned
from preflight.core.options import Options

_FIX = "Reseat the card and its riser. Copies are still correct, but are slower."


def _has_lost_lanes(link: Pcie) -> bool:
    """An idle link may narrow, and a cloud host may wire a card with fewer lanes on purpose."""
    share = 1 if link.slot_known else limits.MIN_LANES.value
    return link.active and link.width < share * link.most_width


def _judge(link: Pcie) -> Finding:
    data = link._asdict()
    if _has_lost_lanes(link):
        return warned("degraded", f"the link has lost lanes: {link}", _FIX, data=data)
    replays = metrics.declaration(PCIE.name, "replays_total")
    if comparison.is_too_much_growth(replays, link.new_replays, link.watched_seconds):
        summary = f"{link.new_replays} packets were sent again during this run; {link}"
        return warned("degraded", summary, _FIX, data=data)
    return passed(str(link) + ("" if link.active else ", while idle"), **data)


def run(device: Device, options: Options) -> Finding:
    link = device.sensors.pcie()
    return _judge(link).with_metrics(
        width=link.width,
        max_width=link.most_width,
        generation=link.generation,
        max_generation=link.most_generation,
        # If the slot is hidden, only the peers or a baseline show what the link should have.
        lanes=link.width if link.active else None,
        active_generation=link.generation if link.is_at_full_power else None,
        replays_total=link.replays,
    )
