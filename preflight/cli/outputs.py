"""Where a command's result goes: `--format` and `--report`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, TextIO

from preflight import formats
from preflight.cli import console, startup
from preflight.core import values
from preflight.core.errors import UsageError
from preflight.core.report import path_for_host
from preflight.core.severity import HasVerdict
from preflight.host import report_file

# The formats of `run` and `pick`, which print to standard error, among other messages.
JOB_FORMATS = ("table", "github")


def _workdir_exists() -> bool:
    try:
        return bool(os.getcwd())
    except OSError:
        return False


def _is_same(one: str, other: str) -> bool:
    if report_file.is_stream(one) or not _workdir_exists():
        return one == other
    return os.path.realpath(one) == os.path.realpath(other)


def may_overwrite(output: str, database: str | None) -> bool:
    """Tell whether an output file is this database, or may be a link to it.

    Only the output is examined. The database may be on a dead network mount, where any call blocks.
    """
    if not database:
        return False
    output, database = os.path.expanduser(output), path_for_host(database)
    if output == database or report_file.is_database(output):
        return True
    if not _workdir_exists():
        return False
    return os.path.abspath(database) in (os.path.abspath(output), os.path.realpath(output))


class Outputs:
    """The formats and files that were asked for. `kind` is a key of `formats.FORMATS`."""

    def __init__(
        self,
        kind: str,
        name: str,
        requests: Sequence[str] | None = None,
        verbose: bool = False,
        quiet: bool = False,
        host_name: str | None = None,
    ) -> None:
        self._kind, self._host_name = kind, host_name
        self.format = values.choice("--format", name, formats.FORMATS[kind])
        self._verbose = verbose
        self._quiet = quiet
        self.exit_base = 0
        self.files: dict[str, str] = {}  # the format of each path
        self._attachments: dict[str, tuple[str, Callable[[Any], bytes]]] = {}
        for request in requests or ():
            name, _, path = request.partition("=")
            if not path or path == "-":
                raise values.usage_error(
                    "--report", request, "write FORMAT=FILE, as in json=out.json"
                )
            name = values.choice("--report", name, formats.FORMATS[kind])
            path = path_for_host(path, host_name)
            path = next((other for other in self.files if _is_same(other, path)), path)
            if self.files.setdefault(path, name) != name:
                raise values.usage_error("--report", request, "give each format a separate file")
        self._main = formats.load(self.format, kind)

    def attach(self, flag: str, path: str, make: Callable[[Any], bytes]) -> None:
        """Ask for a further file, which is made from the finished result."""
        path = path_for_host(path, self._host_name)
        if not path or os.path.isdir(path) or any(_is_same(path, other) for other in self.files):
            raise values.usage_error(flag, path, "give it a separate file")
        self._attachments[path] = flag, make

    def protect(self, path: str | None, what: str) -> None:
        """Refuse to overwrite the database that the command uses."""
        for other in (*self.files, *self._attachments):
            if may_overwrite(other, path):
                raise UsageError(f"{other} is {what}; write the report to another file")

    def _write(self, path: str, name: str, result: object, append: bool = False) -> str | None:
        """Write one file. Returns what went wrong, if anything did."""
        words = formats.load(name, self._kind).render(result, formats.Style(verbose=self._verbose))
        try:
            (report_file.append if append else report_file.write)(path, words)
        except OSError as error:
            return (
                f"{'job summary' if append else '--report'}: cannot write {path}: {error.strerror}"
            )
        return None

    def begin(self, unfinished: object) -> None:
        """Replace older reports now, so that a killed run leaves no report of a pass."""
        stored = (pair for pair in self.files.items() if not report_file.is_stream(pair[0]))
        failures = [self._write(path, name, unfinished) for path, name in stored]
        # In a deleted directory the run goes on, since it has to diagnose exactly that.
        if any(failures) and _workdir_exists():
            raise UsageError(f"{next(filter(None, failures))}; choose a file that can be written")
        startup.run_has_begun()

    def store(self, result: object) -> list[str]:
        """Write every file that can be written, and return what went wrong with the rest."""
        failures = [self._write(path, name, result) for path, name in self.files.items()]
        summary = os.environ.get("GITHUB_STEP_SUMMARY")
        if summary and "github" in (self.format, *self.files.values()):
            failures.append(self._write(summary, "markdown", result, append=True))
        for path, (flag, make) in self._attachments.items():
            try:
                report_file.write(path, make(result))
            except OSError as error:
                failures.append(f"{flag}: cannot write {path}: {error.strerror}")
        return list(filter(None, failures))

    def render(self, result: object, stream: TextIO) -> str:
        style = formats.Style(console.wants_colour(stream), self._verbose, self.exit_base)
        return str(self._main.render(result, style))

    def show(self, result: object) -> None:
        console.out(self.render(result, sys.stdout))

    def finish(self, result: HasVerdict, is_news: bool | None = None) -> int:
        """Write everything, and return the exit code. It is never 0 if some output was lost.

        `is_news`, if given, decides whether the result is printed, in place of `--quiet`.
        """
        is_wanted = not (result.ok and self._quiet) if is_news is None else is_news
        failures, own_code = self.store(result), getattr(self._main, "exit_code", None)
        try:
            # A monitor reads only one line, which has to be the failure to write.
            if is_wanted and not (result.ok and failures and own_code):
                self.show(result)
        except console.OutputError as error:
            failures.append(str(error))
        if failures and result.ok:
            raise console.OutputError("; ".join(failures))
        if failures:
            console.complain("; ".join(failures))
        return int(own_code(result) if own_code else result.exit_code)


def for_job(
    name: str, requests: Sequence[str] | None, verbose: bool, quiet: bool, host_name: str | None
) -> Outputs:
    """Return the outputs of `run` or `pick`, whose standard output belongs to the job."""
    name = values.as_name(name)
    if name in formats.FORMATS["report"] and name not in JOB_FORMATS:
        fix = f"standard output belongs to the job, so pass --report {name}=FILE"
        raise values.usage_error("--format", name, fix)
    name = values.choice("--format", name, JOB_FORMATS)
    return Outputs("report", name, requests, verbose, quiet, host_name)
