"""A report as an HTML table, for a notebook's own page."""

from preflight.core.report import Report, state_of
from preflight.formats import html, summary, table


def render(report: Report) -> str:
    heads = table.headings(report)
    cells = {device.id: table.cells(device, heads) for device in report.devices}
    helpers = (state_of, summary.problems, summary.verdict_line)
    return html.page("notebook.html", helpers, report=report, heads=heads, cells=cells)
