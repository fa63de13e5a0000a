"""Finds the report files that `fleet` was given, and reads them."""

from __future__ import annotations

import contextlib
import gc
import io
import json
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator

from xopen import xopen

from preflight.checks import FLEET
from preflight.commands.fleet.report_text import IsSummary, reports_in
from preflight.core import values
from preflight.core.errors import UsageError
from preflight.core.fleet import MAX_HOSTS
from preflight.core.report import Report, error_report
from preflight.host import file_tree

_REPORT_NAME = re.compile(r"[^.].*\.json(\.(gz|bz2|xz|zst))?", re.IGNORECASE | re.DOTALL)
_TOO_MANY = f"there are more than {MAX_HOSTS:,} reports, which is the limit; merge them in parts"


def _bad(path: str, why: str) -> Report:
    return error_report(path, FLEET.name, "bad-report", why)


def _read(path: str) -> Iterator[Report]:
    """Yield a file's reports, and then an error report if the rest cannot be read."""
    try:
        with (
            open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file,
            xopen(file, "rb", threads=0) as content,
        ):
            encoding = json.detect_encoding(content.peek(4)[:4])  # type: ignore[attr-defined]
            yield from reports_in(io.TextIOWrapper(content, encoding, "replace"))
    except IsSummary:
        raise
    except ValueError as error:
        yield _bad(path, str(error))
    except Exception as error:  # each decompressor has its own kinds of error
        yield _bad(path, f"it cannot be read: {getattr(error, 'strerror', None) or error}")


def holds_a_report(path: str) -> bool:
    with contextlib.suppress(IsSummary):
        return os.path.isfile(path) and any(report.started for report in _read(path))
    return False


class ReportFiles:
    """The files that were named, and the reports in the folders that were, at any depth.

    `outputs` are the files that the merge will write. They are never read as reports.
    """

    def __init__(self, given: Iterable[str], outputs: Collection[str]) -> None:
        self.left_out: list[str] = []
        self._outputs = set(map(os.path.realpath, outputs))
        self._paths: dict[str, str] = {}  # by real path, so that a file counts once
        self._named = list(given)
        self._errors: list[Report] = []
        for path in self._named:
            if not os.path.isdir(path):
                self._add(path)
            elif not self._walk(path):
                self._errors.append(_bad(path, "it has no .json file"))

    def _walk(self, top: str) -> bool:
        """Add a folder's reports. Returns False if it has none, and no error says why."""
        errors: list[OSError] = []
        has_reports = False
        for path, is_file in file_tree.walk(top, errors.append, follow_links=True):
            if is_file and _REPORT_NAME.fullmatch(os.path.basename(path)):
                self._add(path)
                has_reports = True
            elif os.path.realpath(path) not in self._outputs:
                self.left_out.append(path)
        self._errors += [_bad(e.filename, f"it cannot be read: {e.strerror}") for e in errors]
        return has_reports or bool(errors)

    def _add(self, path: str) -> None:
        if (real := os.path.realpath(path)) not in self._outputs:
            self._paths.setdefault(real, path)
        elif holds_a_report(path):
            raise values.usage_error("--report", path, "it would replace a host's report")
        if len(self._paths) > MAX_HOSTS:
            raise UsageError(_TOO_MANY)

    def read(self) -> list[Report]:
        reports, named = list(self._errors), set(self._named)
        gc.disable()  # reports hold no cycles, and looking for some takes a third of the time
        for path in self._paths.values():
            try:
                for report in _read(path):
                    reports.append(report)
                    if len(reports) > MAX_HOSTS:
                        raise UsageError(_TOO_MANY)
            except IsSummary as error:
                if path in named:
                    reports.append(_bad(path, str(error)))
                else:
                    self.left_out.append(path)
        return reports
