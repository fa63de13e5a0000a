"""What a fleet keeps of one host's report: little, since there may be ten thousand."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from preflight.core.causes import CAUSES, EXIT_CODES, Verdict
from preflight.core.report import SCHEMA
from preflight.formats.summary import HOST

_GAP = re.compile(r"\s*")
_VERDICTS = {verdict: verdict for verdict in EXIT_CODES}
_RATE = "gb_per_s"
_STATUSES = ("pass", "skip", "warn", "fail", "error")


class Unreadable(Exception):
    """The message says what the text is instead of a report."""


class Finding(NamedTuple):
    device: str
    check: str
    status: str
    cause: str
    summary: str
    fix: str


class Device(NamedTuple):
    id: str
    name: str
    verdict: Verdict
    card: str  # its UUID and PCI address
    rates: tuple[tuple[str, float], ...]


class Host(NamedTuple):
    name: str
    verdict: Verdict
    started: str = ""
    drivers: str = ""
    devices: tuple[Device, ...] = ()
    findings: tuple[Finding, ...] = ()


def without_report(name: str, cause: str, summary: str) -> Host:
    return Host(
        name,
        "error",
        findings=(Finding(HOST, "fleet", "error", cause, summary, CAUSES[cause].fix),),
    )


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return sys.intern(value)


def _verdict(owner: dict[str, Any]) -> Verdict:
    return _VERDICTS[owner["verdict"]]


def _findings(device: str, checks: list[dict[str, Any]]) -> Iterator[Finding]:
    for check in checks:
        if _STATUSES.index(check["status"]) > 1:
            words = (check["name"], check["status"], check["cause"] or "", check["summary"])
            yield Finding(device, *map(_text, (*words, check["fix"] or "")))


def _device(device: dict[str, Any]) -> Device:
    rates = tuple(
        (_text(f"{check['name']} {key.removesuffix(_RATE).replace('_', ' ')}".strip()), float(rate))
        for check in device["checks"]
        for key, rate in check["data"].items()
        if key.endswith(_RATE) and isinstance(rate, (int, float)) and math.isfinite(rate)
    )
    card = " at ".join(filter(None, (device["uuid"], device["pci"])))
    card += f", serial {_text(serial)}" if (serial := device.get("serial")) else ""
    return Device(_text(device["id"]), _text(device["name"]), _verdict(device), card, rates)


def _drivers(checks: list[dict[str, Any]]) -> str:
    """The kernel module's release where it is known, and what each vendor's library says."""
    versions = (
        f"{check['name'].removeprefix('discover-').removesuffix('-version')} {version}"
        for check in checks
        if (version := check["data"].get("module") or check["data"].get("version"))
    )
    return _text(", ".join(versions))


def _host(report: Any) -> Host:
    if not isinstance(report, dict) or not {"schema", "host", "devices"} <= set(report):
        raise Unreadable("it is not preflight's report of a host")
    if report["schema"] != SCHEMA:
        raise Unreadable(f"its schema is {report['schema']!r}, and this release reads {SCHEMA}")
    try:
        devices = tuple(map(_device, report["devices"]))
        owners = [(HOST, report), *((device["id"], device) for device in report["devices"])]
        findings = (found for name, owner in owners for found in _findings(name, owner["checks"]))
        host = Host(
            _text(report["host"]),
            _verdict(report),
            _text(report["started"]),
            _drivers(report["checks"]),
            devices,
            tuple(findings),
        )
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise Unreadable("a field is missing, or holds something else") from None
    is_sound = devices and all(device.verdict in ("healthy", "busy") for device in devices)
    if host.verdict == "healthy" and not is_sound:
        raise Unreadable("it says healthy, which its devices do not bear out")
    return host


def hosts_in(text: str) -> Iterator[Host]:
    """One report, or several in a row. Those before a damaged one still count."""
    decoder, at = json.JSONDecoder(), len(text) - len(text.lstrip())
    if at == len(text):
        raise Unreadable("it is empty")
    while at < len(text):
        try:
            report, at = decoder.raw_decode(text, at)
        except (RecursionError, ValueError):
            is_cut = text.startswith("{", at)
            raise Unreadable("it is cut short or damaged" if is_cut else "it is not JSON") from None
        yield _host(report)
        at = next(_GAP.finditer(text, at)).end()
