"""Strict JSON, in ASCII, so that it survives any locale."""

from __future__ import annotations

import json

from preflight.core.report import Report
from preflight.formats import PLAIN, Style


def dump(document: object) -> str:
    # CI runners obey `##[...]` anywhere in a line. Escaped, it parses to the same text.
    return json.dumps(document, indent=2, allow_nan=False).replace("##", "#\\u0023") + "\n"


def render(report: Report, style: Style = PLAIN) -> str:
    return dump(report.to_dict())
