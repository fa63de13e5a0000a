"""Check that the PCIe link has all its lanes, and does not resend many packets."""

from preflight.backends.base.protocol import Device
from preflight.backends.base.sensors import Pcie
from preflight.core.finding import Finding, Score, warned
from preflight.core.options import Options

# DCGM's limits: for one test run, and for a PCIe Gen5 x16 link.
_MAX_NEW_REPLAYS = 80
_MAX_REPLAYS_PER_MINUTE = 31
_FIX = "Reseat the card and its riser. Copies are still correct, but are slower."


def _judge(link: Pcie) -> Finding:
    data = link._asdict()
    summary = f"x{link.width} of x{link.most_width}"
    if link.generation and link.most_generation:
        summary += f", generation {link.generation} of {link.most_generation}"
    # An idle link may narrow, and a cloud host may wire a card with fewer lanes on purpose.
    if link.active and link.slot_known and link.width < link.most_width:
        return warned("degraded", f"the link has lost lanes: {summary}", _FIX, data=data)
    if link.new_replays > max(
        _MAX_NEW_REPLAYS, _MAX_REPLAYS_PER_MINUTE * link.watched_seconds / 60
    ):
        summary = f"{link.new_replays} packets were sent again during this run; {summary}"
        return warned("degraded", summary, _FIX, data=data)
    scores = {"PCIe lanes": Score(link.width, 1)} if link.active and not link.slot_known else {}
    return Finding(
        "pass", summary + ("" if link.active else ", while idle"), data=data, scores=scores
    )


def run(device: Device, options: Options) -> Finding:
    link = device.sensors.pcie()
    return _judge(link).with_metrics(replays_total=link.replays)
