"""One line of at most 80 bytes, and the exit codes of the detector's custom plug-ins."""

from __future__ import annotations

from preflight import text
from preflight.model import Report
from preflight.reports import PLAIN, Style, digest
from preflight.text import inert

_OK, _PROBLEM, _UNKNOWN = range(3)
_LONGEST = 79


def exit_code(report: Report) -> int:
    """A busy device could not be checked, which says nothing of the node."""
    return _OK if report.ok else _UNKNOWN if report.verdict in ("busy", "error") else _PROBLEM


def render(report: Report, style: Style = PLAIN) -> str:
    line = inert(digest.brief(report)).encode("ascii", "backslashreplace").decode()
    return text.clip(line, _LONGEST) + "\n"
