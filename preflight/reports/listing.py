"""What `preflight list` prints: the devices and the checks that a run would use."""

from __future__ import annotations

from collections.abc import Sequence

from preflight import text
from preflight.checks import Check
from preflight.model import SCHEMA, Report
from preflight.reports import Style, json, table
from preflight.reports.layout import columns, paragraph
from preflight.text import inert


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
        rows.append([device.id, text.clip(inert(device.name), 52), inert(device.pci or "-")])
        rows += [["", inert(device.uuid), ""]] if device.uuid else []
    checks = [f"{'check':<16} about"]
    for check in plan:
        checks += paragraph(check.about, f"{check.name:<16} ", " " * 17)
    devices = columns(["device", "name", "pci"], rows) if rows else []
    return table.join([devices, checks, *table.explanations(survey, style)])
