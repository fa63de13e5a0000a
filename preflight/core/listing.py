"""What `preflight list` returns."""

from typing import Any, NamedTuple

from preflight.core.check_spec import CheckSpec
from preflight.core.report import SCHEMA, Report


class Listing(NamedTuple):
    """The devices and checks that a run would use. The devices' verdicts mean nothing."""

    report: Report
    checks: list[CheckSpec]

    def to_dict(self) -> dict[str, Any]:
        document, identity = self.report.to_dict(), ("id", "name", "uuid", "pci")
        return {
            "schema": SCHEMA,
            "devices": [{key: device[key] for key in identity} for device in document["devices"]],
            "checks": [{"name": c.name, "level": c.level, "about": c.about} for c in self.checks],
            "discovery": document["checks"],
        }
