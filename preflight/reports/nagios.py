"""A Nagios plug-in's status line, with performance data, and its exit codes."""

from __future__ import annotations

from preflight import text
from preflight.model import Report
from preflight.reports import PLAIN, Style, digest
from preflight.text import inert

_STATES = ("OK", "WARNING", "CRITICAL", "UNKNOWN")
_CODES = {"healthy": 0, "busy": 1, "environment": 2, "faulty": 2, "error": 3}
_LONGEST = 400  # characters, so that it stays within the 4 KB that Nagios reads


def _warning(report: Report) -> digest.Problem | None:
    """A device in use is what a working node looks like."""
    return next((p for p in digest.problems(report) if p.check.cause != "device-occupied"), None)


def exit_code(report: Report) -> int:
    return _CODES[report.verdict] or int(_warning(report) is not None)


def render(report: Report, style: Style = PLAIN) -> str:
    words = digest.brief(report)
    if report.ok and (warning := _warning(report)):
        words += f"; {warning.who} {warning.check.name}: {warning.check.summary}"
    words = text.clip(inert(words).replace("|", "/"), _LONGEST)  # a bar starts the data
    total = len(report.devices)
    healthy = sum(device.verdict == "healthy" for device in report.devices)
    data = f"devices={total};;;0 healthy={healthy};;;0;{total} time={report.seconds:.3f}s;;;0"
    return f"PREFLIGHT {_STATES[exit_code(report)]} - {words} | {data}\n"
