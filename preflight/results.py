"""The report that Python callers get. It adds the formats to the data of `core.report`."""

from __future__ import annotations

from typing import Any

from preflight.core import report


class Report(report.Report):
    """The result of one run. `checks` has the findings about the host and device discovery."""

    def raise_for_status(self) -> None:
        """Raise `PreflightError` unless the verdict is healthy."""
        if not self.ok:
            raise PreflightError(self)

    def __str__(self) -> str:
        from preflight.formats import table

        return table.render(self).rstrip("\n")

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """IPython calls this in a terminal, and `_repr_html_` in a notebook."""
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from preflight.formats import pages

        return pages.for_notebook(self)


class PreflightError(RuntimeError):
    """Raised by `Report.raise_for_status`. Its message is the table."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def public(result: report.Report) -> Report:
    return Report(**vars(result))
