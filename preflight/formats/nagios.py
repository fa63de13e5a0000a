"""A Nagios plug-in's status line, with performance data, and its exit codes."""

from __future__ import annotations

from preflight.core import text
from preflight.core.report import Report
from preflight.core.text import escape_ci_commands
from preflight.formats import PLAIN, Style, summary

_STATES = ("OK", "WARNING", "CRITICAL", "UNKNOWN")
_CODES = {"healthy": 0, "busy": 1, "environment": 2, "faulty": 2, "error": 3}
_LONGEST = 400  # characters, so that it stays within the 4 KB that Nagios reads


def _warning(report: Report) -> summary.Problem | None:
    """Return the first warning. Ignore a device in use, which is normal on a working node."""
    return next((p for p in summary.problems(report) if p.check.cause != "device-occupied"), None)


def exit_code(report: Report) -> int:
    return _CODES[report.verdict] or int(_warning(report) is not None)


def no_verdict(message: str) -> tuple[str, int]:
    """Return the line and the code for UNKNOWN. Our own 1 or 2 would say that the node is bad."""
    return f"PREFLIGHT UNKNOWN - {escape_ci_commands(message).replace('|', '/')}\n", _CODES["error"]


def render(report: Report, style: Style = PLAIN) -> str:
    words = summary.brief(report)
    if report.ok and (warning := _warning(report)):
        words += f"; {warning.who} {warning.check.name}: {warning.check.summary}"
    words = text.clip(
        escape_ci_commands(words).replace("|", "/"), _LONGEST
    )  # a bar starts the data
    total = len(report.devices)
    healthy = sum(device.verdict == "healthy" for device in report.devices)
    data = f"devices={total};;;0 healthy={healthy};;;0;{total} time={report.seconds:.3f}s;;;0"
    return f"PREFLIGHT {_STATES[exit_code(report)]} - {words} | {data}\n"
