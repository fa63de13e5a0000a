"""The table, and an annotation for each problem. The job summary is written beside it."""

from __future__ import annotations

from preflight.model import Report
from preflight.reports import PLAIN, Style, digest, table
from preflight.text import inert

_MOST = 10  # of each level that a step shows


def _command(level: str, title: str, message: str) -> str:
    title, message = (inert(words).replace("%", "%25") for words in (title, message))
    return f"::{level} title={title.replace(':', '%3A').replace(',', '%2C')}::{message}\n"


def render(report: Report, style: Style = PLAIN) -> str:
    commands: dict[str, list[str]] = {"error": [], "warning": []}
    for problem in digest.problems(report):
        check = problem.check
        level = "error" if digest.blocks(report, check) else "warning"
        title = f"preflight on {report.host}: {problem.who}, {check.cause}"
        message = f"{check.name}: {check.summary.rstrip('.')}. Fix: {check.fix}"
        message = " ".join([message, *digest.details(report, problem.owners, check)])
        commands[level].append(_command(level, title, message))
    if not report.ok and not commands["error"]:
        commands["error"].append(_command("error", "preflight", digest.verdict_line(report)))
    annotations = (line for lines in commands.values() for line in lines[:_MOST])
    return table.render(report, style) + "".join(annotations)
