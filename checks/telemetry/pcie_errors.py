"""Check that no PCIe errors arise during the run, on the device or on the bridges above it."""

from __future__ import annotations

from preflight.backends.base.protocol import Device
from preflight.checks import PCIE_ERRORS
from preflight.core import comparison, text
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding, passed, warned
from preflight.core.metrics import declaration
from preflight.core.options import Options
from preflight.host import pci

_FIX = (
    "Reseat the card and its riser. If a PCIe bridge reports the errors, check all the cards that "
    "are connected to it."
)


def run(device: Device, options: Options) -> Finding:
    address, growth = device.sensors.pci_address, device.sensors.growth
    if not (errors := pci.errors_on_path(address) if address else {}):
        raise Unavailable("the kernel does not count PCIe errors here (AER)")
    notes = []
    for place, counts in errors.items():
        for kind, now in counts._asdict().items():
            new = growth.of(f"{place} {kind}", now) or 0
            counter = declaration(PCIE_ERRORS.name, f"{kind}_total")
            if comparison.is_too_much_growth(counter, new, growth.seconds()):
                notes.append(f"{text.pluralize(new, f'{kind} error')} at {place}")
    corrected, uncorrected = map(sum, zip(*errors.values()))
    metrics = {"corrected_total": corrected, "uncorrected_total": uncorrected}
    if notes:
        return warned("degraded", f"{text.listed(notes)} during this run", _FIX, metrics=metrics)
    summary = f"{corrected} corrected and {uncorrected} uncorrected errors since the host started"
    return passed(summary, path=list(errors)).with_metrics(**metrics)
