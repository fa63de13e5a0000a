"""The table, and an annotation for each problem. The caller also writes the job summary."""

from preflight.core.report import Report
from preflight.core.text import escape_ci_commands
from preflight.formats import PLAIN, Style, summary, table

_MOST = 10  # of each level that a step shows


def _command(level: str, title: str, message: str) -> str:
    title, message = (escape_ci_commands(words).replace("%", "%25") for words in (title, message))
    return f"::{level} title={title.replace(':', '%3A').replace(',', '%2C')}::{message}\n"


def render(report: Report, style: Style = PLAIN) -> str:
    commands: dict[str, list[str]] = {"error": [], "warning": []}
    for problem in summary.problems(report):
        check = problem.check
        level = "error" if summary.blocks(report, check) else "warning"
        title = f"preflight on {report.host}: {problem.who}, {check.cause}"
        message = f"{check.name}: {check.summary.rstrip('.')}. Fix: {check.fix}"
        message = " ".join([message, *summary.details(report, problem.owners, check)])
        commands[level].append(_command(level, title, message))
    if not report.ok and not commands["error"]:
        commands["error"].append(_command("error", "preflight", summary.verdict_line(report)))
    annotations = (line for lines in commands.values() for line in lines[:_MOST])
    return table.render(report, style) + "".join(annotations)
