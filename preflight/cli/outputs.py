"""Where a run's report goes: `--format` and `--report`."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Sequence
from typing import Any

from preflight import formats
from preflight.cli import console, startup
from preflight.core import values
from preflight.core.errors import UsageError
from preflight.formats import files


def _workdir_exists() -> bool:
    try:
        return bool(os.getcwd())
    except OSError:
        return False


def _is_same(one: str, other: str) -> bool:
    if files.is_stream(one) or not _workdir_exists():
        return one == other
    return os.path.realpath(one) == os.path.realpath(other)


class Outputs:
    """`package` has the formats, and a report is whatever they render."""

    def __init__(
        self, form: str, requests: Sequence[str], verbose: bool, quiet: bool, package: Any = formats
    ) -> None:
        self._format = values.choice("--format", form, package.FORMATS)
        self._verbose = verbose
        self._quiet = quiet
        self.files: dict[str, str] = {}
        for request in requests:
            name, _, path = request.partition("=")
            if not path or path == "-":
                raise values.usage_error(
                    "--report", request, "write FORMAT=FILE, as in json=out.json"
                )
            name, path = values.choice("--report", name, package.FORMATS), os.path.expanduser(path)
            path = next((other for other in self.files if _is_same(other, path)), path)
            if self.files.setdefault(path, name) != name:
                raise values.usage_error("--report", request, "give each format a file of its own")
        self._load = functools.partial(formats.load, package=package.__name__)
        self._main = self._load(self._format)  # imported now, while the helper starts

    def _write(self, path: str, name: str, report: Any, append: bool = False) -> str | None:
        """Returns what went wrong, if anything did."""
        words = self._load(name).render(report, formats.Style(verbose=self._verbose))
        try:
            (files.append if append else files.write)(path, words)
        except OSError as error:
            return (
                f"{'job summary' if append else '--report'}: cannot write {path}: {error.strerror}"
            )
        return None

    def begin(self, unfinished: Any) -> None:
        """Replace older reports now, so that a run that is killed leaves no green one."""
        stored = (pair for pair in self.files.items() if not files.is_stream(pair[0]))
        failures = [self._write(path, name, unfinished) for path, name in stored]
        # In a deleted directory the run goes on, since that is what it is there to diagnose.
        if any(failures) and _workdir_exists():
            raise UsageError(f"{next(filter(None, failures))}; choose a file that can be written")
        startup.run_has_begun()

    def store(self, report: Any) -> list[str]:
        """Write every file that can be written, and return what went wrong with the rest."""
        failures = [self._write(path, name, report) for path, name in self.files.items()]
        summary = os.environ.get("GITHUB_STEP_SUMMARY")
        if summary and "github" in (self._format, *self.files.values()):
            failures.append(self._write(summary, "markdown", report, append=True))
        return list(filter(None, failures))

    def finish(self, report: Any) -> int:
        """Returns the exit code. If anything could not be written, that is never a green one."""
        failures = self.store(report)
        if failures and report.ok and hasattr(self._main, "exit_code"):
            raise console.OutputError("; ".join(failures))  # a monitor reads only one line
        style = formats.Style(console.wants_colour(sys.stdout), self._verbose)
        try:
            console.out("" if self._quiet and report.ok else self._main.render(report, style))
        except console.OutputError as error:
            failures.append(str(error))
        if failures and report.ok:
            raise console.OutputError("; ".join(failures))
        if failures:
            console.complain("; ".join(failures))
        own_code = getattr(self._main, "exit_code", None)
        return int(own_code(report) if own_code else report.exit_code)
