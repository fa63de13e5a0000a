"""Reads hosts' reports from JSON text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import TextIO

from preflight.core import text, verdict
from preflight.core.fleet import MAX_REPORT_BYTES, trimmed
from preflight.core.report import Report

TOO_LARGE = f"it is damaged, or over the limit of {text.size(MAX_REPORT_BYTES)} for one report"
_GAP = re.compile(r"\s*")
_FIRST_READ = 1 << 18  # characters; a host with 8 devices needs a quarter of that


class IsSummary(ValueError):
    """The text is the output of `preflight fleet` itself."""


def _report(document: object) -> Report:
    if isinstance(document, dict) and "diagnoses" in document:
        raise IsSummary("it is the summary of a fleet, and not the report of a host")
    report = Report.from_dict(document)
    report = verdict.judge(report)  # here, the devices that a job did not get count too
    if report.ok and not (report.devices and all(d.verdict != "faulty" for d in report.devices)):
        raise ValueError("its verdict is healthy, but its devices are not")
    return trimmed(report)


def _documents(stream: TextIO) -> Iterator[object]:
    """Yield the JSON values that follow each other in a stream, and read no more than needed."""
    decoder, held, end, is_empty = json.JSONDecoder(), stream.read(_FIRST_READ), 0, True
    while True:
        start = next(_GAP.finditer(held, end)).end()
        try:
            document, after = decoder.raw_decode(held, start)
        except RecursionError:
            raise ValueError("it is nested too deeply; the limit is about 1,000 levels") from None
        except ValueError:
            if held[start : start + 1] not in ("", "{", "["):
                raise ValueError("it is not JSON") from None
            if (size := len(held) - end) > MAX_REPORT_BYTES:
                raise ValueError(TOO_LARGE) from None
            if more := stream.read(min(max(size, _FIRST_READ), MAX_REPORT_BYTES + 1 - size)):
                held, end = held[end:] + more, 0
                continue
            if start < len(held):
                raise ValueError("it is truncated or damaged") from None
            if is_empty:
                raise ValueError("it is empty") from None
            return
        end, is_empty = after, False
        yield document


def reports_in(stream: TextIO) -> Iterator[Report]:
    """Yield one report, or several in a row. Raises ValueError at the first that is damaged."""
    return map(_report, _documents(stream))
