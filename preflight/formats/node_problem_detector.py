"""One line of at most 80 bytes, and the exit codes of the detector's custom plug-ins."""

from preflight.core import text
from preflight.core.report import Report
from preflight.core.text import escape_ci_commands
from preflight.formats import PLAIN, Style, summary

_OK, _PROBLEM, _UNKNOWN = range(3)
_LONGEST = 79


def exit_code(report: Report) -> int:
    """A busy device is `Unknown`, since it could not be checked."""
    return _OK if report.ok else _UNKNOWN if report.verdict in ("busy", "error") else _PROBLEM


def no_verdict(message: str) -> tuple[str, int]:
    return f"{escape_ci_commands(message)}\n", _UNKNOWN


def render(report: Report, style: Style = PLAIN) -> str:
    line = escape_ci_commands(summary.brief(report)).encode("ascii", "backslashreplace").decode()
    return text.clip(line, _LONGEST) + "\n"
