"""Check that the PCIe link has all its lanes, and does not resend many packets."""

from preflight.backends.base.protocol import Device
from preflight.backends.base.sensors import Pcie
from preflight.checks import PCIE
from preflight.core import comparison, metrics
from preflight.core.finding import Finding, passed, warned
from preflight.core.options import Options

_FIX = "Reseat the card and its riser. Copies are still correct, but are slower."


def _judge(link: Pcie) -> Finding:
    data = link._asdict()
    summary = f"x{link.width} of x{link.most_width}"
    if link.generation and link.most_generation:
        summary += f", generation {link.generation} of {link.most_generation}"
    # An idle link may narrow, and a cloud host may wire a card with fewer lanes on purpose.
    if link.active and link.slot_known and link.width < link.most_width:
        return warned("degraded", f"the link has lost lanes: {summary}", _FIX, data=data)
    replays = metrics.declaration(PCIE.name, "replays_total")
    if comparison.is_too_much_growth(replays, link.new_replays, link.watched_seconds):
        summary = f"{link.new_replays} packets were sent again during this run; {summary}"
        return warned("degraded", summary, _FIX, data=data)
    finding = passed(summary + ("" if link.active else ", while idle"), **data)
    # If the slot's width is hidden, only the peers show how many lanes the link should have.
    return finding.with_metrics(lanes=link.width if link.active and not link.slot_known else None)


def run(device: Device, options: Options) -> Finding:
    link = device.sensors.pcie()
    return _judge(link).with_metrics(replays_total=link.replays)
