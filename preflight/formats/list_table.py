"""What `preflight list` prints: the devices and the checks that a run would use."""

from __future__ import annotations

from collections.abc import Sequence

from preflight.checks import Check
from preflight.core import text
from preflight.core.report import SCHEMA, Report
from preflight.core.text import escape_ci_commands
from preflight.formats import Style, json, table
from preflight.formats.layout import columns, paragraph


def as_json(survey: Report, plan: Sequence[Check]) -> str:
    document = survey.to_dict()
    identity = ("id", "name", "uuid", "pci")
    return json.dump(
        {
            "schema": SCHEMA,
            "devices": [{key: device[key] for key in identity} for device in document["devices"]],
            "checks": [{"name": c.name, "level": c.level, "about": c.about} for c in plan],
            "discovery": document["checks"],
        }
    )


def as_table(survey: Report, plan: Sequence[Check], style: Style) -> str:
    rows = []
    for device in survey.devices:
        rows.append(
            [
                device.id,
                text.clip(escape_ci_commands(device.name), 52),
                escape_ci_commands(device.pci or "-"),
            ]
        )
        rows += [["", escape_ci_commands(device.uuid), ""]] if device.uuid else []
    checks = [f"{'check':<16} about"]
    for check in plan:
        checks += paragraph(check.about, f"{check.name:<16} ", " " * 17)
    devices = columns(["device", "name", "pci"], rows) if rows else []
    return table.join([devices, checks, *table.explanations(survey, style)])
