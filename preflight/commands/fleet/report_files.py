"""Reads hosts' reports from text and from files."""

import gc
import json
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from preflight.core import values
from preflight.core.report import RATE, CheckResult, Report, error_report
from preflight.core.severity import is_problem

_GAP = re.compile(r"\s*")


class IsSummary(ValueError):
    """The text is the output of `preflight fleet` itself."""


def _kept(checks: tuple[CheckResult, ...]) -> tuple[CheckResult, ...]:
    return tuple(c for c in checks if is_problem(c) or any(m.endswith(RATE) for m in c.metrics))


def _report(document: object) -> Report:
    """Keep only the problems and what is compared, since there may be ten thousand hosts."""
    if isinstance(document, dict) and "diagnoses" in document:
        raise IsSummary("it is the summary of a fleet, and not the report of a host")
    report = Report.from_dict(document)
    if report.ok and not (report.devices and all(d.verdict != "faulty" for d in report.devices)):
        raise ValueError("its verdict is healthy, but its devices are not")
    devices = tuple(replace(device, checks=_kept(device.checks)) for device in report.devices)
    return replace(report, checks=_kept(report.checks), devices=devices)


def reports_in(text: str) -> Iterator[Report]:
    """Yield one report, or several in a row. Raises ValueError at the first that is damaged."""
    decoder, at = json.JSONDecoder(), len(text) - len(text.lstrip())
    if at == len(text):
        raise ValueError("it is empty")
    while at < len(text):
        try:
            document, at = decoder.raw_decode(text, at)
        except (RecursionError, ValueError):
            is_cut = text.startswith("{", at)
            raise ValueError("it is cut short or damaged" if is_cut else "it is not JSON") from None
        yield _report(document)
        at = next(_GAP.finditer(text, at)).end()


def _read(path: str, may_be_summary: bool) -> Iterator[Report]:
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            content = file.read()
        yield from reports_in(content.decode(json.detect_encoding(content), "replace"))
    except OSError as error:
        yield error_report(path, "fleet", "bad-report", f"it cannot be read: {error.strerror}")
    except ValueError as error:
        if not (may_be_summary and isinstance(error, IsSummary)):
            yield error_report(path, "fleet", "bad-report", str(error))


def read_all(given: Iterable[str], outputs: Collection[str]) -> list[Report]:
    """Read files, and the JSON files in folders. `outputs` are the files that will be written."""
    written, seen, reports = set(map(os.path.realpath, outputs)), set(), []
    gc.disable()  # reports hold no cycles, and looking for some takes a third of the time
    for path in given:
        is_folder = os.path.isdir(path) and os.access(path, os.R_OK)
        names = (
            [name for name in sorted(os.listdir(path)) if name.endswith(".json")]
            if is_folder
            else []
        )
        if is_folder and not names:
            reports.append(error_report(path, "fleet", "bad-report", "it has no .json file"))
        for file in [os.path.join(path, name) for name in names] if is_folder else [path]:
            real = os.path.realpath(file)
            found = [] if real in seen else list(_read(file, may_be_summary=is_folder))
            seen.add(real)
            if real in written and any(report.started for report in found):
                raise values.usage_error("--report", file, "it would replace a host's report")
            reports += [] if real in written else found
    return reports
