"""What `preflight list` prints: the devices and the checks that a run would use."""

from preflight.core import text
from preflight.core.report import Listing
from preflight.core.text import escape_ci_commands
from preflight.formats import PLAIN, Style, table
from preflight.formats.layout import columns, paragraph


def render(listing: Listing, style: Style = PLAIN) -> str:
    survey, plan = listing
    rows = []
    for device in survey.devices:
        name = text.clip(escape_ci_commands(device.name), 52)
        rows.append([device.id, name, escape_ci_commands(device.pci or "-")])
        if device.uuid:
            rows.append(["", escape_ci_commands(device.uuid), ""])
    checks = [f"{'check':<16} about"]
    for check in plan:
        checks += paragraph(check.about, f"{check.name:<16} ", " " * 17)
    devices = columns(["device", "name", "pci"], rows) if rows else []
    return table.join([devices, checks, *table.explanations(survey, style)])
