"""Where a run's report goes: `--format` and `--report`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from preflight import reports, values
from preflight.cli import console
from preflight.errors import UsageError
from preflight.model import Report
from preflight.reports import files


def _workdir_exists() -> bool:
    try:
        return bool(os.getcwd())
    except OSError:
        return False


class Outputs:
    def __init__(self, form: str, requests: Sequence[str], verbose: bool) -> None:
        self.format = values.choice("--format", form, reports.FORMATS)
        self._verbose = verbose
        self._files: dict[str, str] = {}
        for request in requests:
            name, _, path = request.partition("=")
            if not path or path == "-":
                raise values.refuse("--report", request, "write FORMAT=FILE, as in json=out.json")
            name, path = values.choice("--report", name, reports.FORMATS), os.path.expanduser(path)
            if self._files.setdefault(path, name) != name:
                raise values.refuse("--report", request, "give each format a file of its own")
        self._render = reports.renderer(self.format)  # imported now, while the helper starts

    def _write(self, path: str, report: Report) -> str | None:
        """Returns what went wrong, if anything did."""
        render = reports.renderer(self._files[path])
        try:
            files.write(path, render(report, reports.Style(verbose=self._verbose)))
        except OSError as error:
            return f"--report: cannot write {path}: {error.strerror}"
        return None

    def begin(self, unfinished: Report) -> None:
        """Replace older reports now, so that a run that is killed leaves no green one."""
        failures = [
            self._write(path, unfinished) for path in self._files if not files.is_stream(path)
        ]
        # In a deleted directory the run goes on, since that is what it is there to diagnose.
        if any(failures) and _workdir_exists():
            raise UsageError(f"{next(filter(None, failures))}; choose a file that can be written")

    def finish(self, report: Report) -> None:
        """Write everything that can be written, then raise `OutputError` for what could not."""
        failures = [self._write(path, report) for path in self._files]
        style = reports.Style(console.wants_colour(sys.stdout), self._verbose)
        try:
            console.out(self._render(report, style))
        except console.OutputError as error:
            failures.append(str(error))
        if any(failures):
            raise console.OutputError("; ".join(filter(None, failures)))
