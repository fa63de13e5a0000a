"""Metrics for node-exporter's textfile collector, which drops a file that has time stamps."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from preflight.core import metrics
from preflight.core.causes import EXIT_CODES
from preflight.core.metrics import Metric
from preflight.core.report import CheckResult, Report, all_checks, seconds_of
from preflight.core.text import escape_ci_commands
from preflight.formats import PLAIN, Style

Sample = tuple[dict[str, str], float]
# For each of our units: Prometheus' base unit, and the factor that converts to it.
_BASE_UNITS = {
    "GB/s": ("bytes_per_second", 1e9),
    "GFLOP/s": ("flops_per_second", 1e9),
    "MHz": ("hertz", 1e6),
    "%": ("ratio", 0.01),
    "W": ("watts", 1),
    "C": ("celsius", 1),
    "s": ("seconds", 1),
    "bytes": ("bytes", 1),
}
_STEMS = {"total": "errors_total", "mhz": "clock"}  # for names that have only a unit
_UNIT_IN_NAME = re.compile(r"(^|_)(gb_per_s|gflop_per_s|mhz|percent|watts|celsius|seconds|bytes)$")


def _label(name: str, value: str) -> str:
    escaped = escape_ci_commands(value).replace("\\", "\\\\").replace('"', '\\"')
    return f'{name}="{escaped}"'


def _family(name: str, about: str, samples: Iterable[Sample]) -> str:
    kind = "counter" if name.endswith("_total") else "gauge"
    lines = [f"# HELP preflight_{name} {about}", f"# TYPE preflight_{name} {kind}"]
    for labels, value in samples:
        pairs = ",".join(_label(*pair) for pair in labels.items())
        lines.append(f"preflight_{name}{f'{{{pairs}}}' if pairs else ''} {value}")
    return "\n".join(lines) + "\n"


def _labels_in_name(metric: Metric, name: str) -> dict[str, str]:
    """Turn the variable part of a name into labels, as in `fp16` or `mlx5_0:1 link_downed`."""
    if not metric.label:
        return {}
    port, _, rest = name.removesuffix(metric.name[1:]).rpartition(" ")
    return {"port": port, metric.label: rest} if port else {metric.label: rest}


def _name(*parts: str) -> str:
    return "_".join(filter(None, parts)).replace("-", "_")


def _metrics_of(check: CheckResult) -> Iterator[tuple[str, str, Sample]]:
    """Yield (the name of a family, its help, one sample) for a check's metrics and ratings."""
    for name, value in check.metrics.items():
        if (metric := metrics.declaration(check.name, name)) is None:
            continue
        unit, factor = _BASE_UNITS.get(metric.unit, ("", 1))
        own = metric.name.lstrip("*_ ")
        stem = _name(check.name, _STEMS.get(own) or _UNIT_IN_NAME.sub("", own))
        family, labels = _name(stem, unit), _labels_in_name(metric, name)
        yield family, metric.meaning, (labels, _rounded(value * factor))
        if rating := check.ratings.get(name):
            about = f"The theoretical peak of preflight_{family}."
            yield _name(stem, "expected", unit), about, (labels, _rounded(rating.expected * factor))
            about = f"The share of its theoretical peak that preflight_{family} reached."
            yield _name(stem, "reached_ratio"), about, (labels, rating.share)


def _rounded(value: float) -> float:
    """Remove the error of the conversion. A whole number stays one."""
    return value if isinstance(value, int) else float(f"{value:.12g}")


def _measured(report: Report) -> dict[str, tuple[str, list[Sample]]]:
    uuids = {device.id: device.uuid or "" for device in report.devices}
    families: dict[str, tuple[str, list[Sample]]] = {}
    for owner, check in all_checks(report):
        for name, about, (labels, value) in _metrics_of(check):
            labels = {"device": owner, "uuid": uuids.get(owner, ""), **labels}
            families.setdefault(name, (about, []))[1].append((labels, value))
    return families


def render(report: Report, style: Style = PLAIN) -> str:
    started = seconds_of(report.started)
    cards = [
        ({"device": d.id, "name": d.name, "uuid": d.uuid or "", "pci": d.pci or ""}, d)
        for d in report.devices
    ]
    problems: list[Sample] = [
        ({"device": owner, "check": check.name, "status": check.status, "cause": check.cause}, 1)
        for owner, check in all_checks(report)
        if check.cause and not check.is_waived
    ]
    overridden: list[Sample] = [
        ({"device": owner, "check": c.name, "status": c.override.status, "cause": c.cause or ""}, 1)
        for owner, c in all_checks(report)
        if c.override
    ]
    codes = ", ".join(f"{code} {verdict}" for verdict, code in EXIT_CODES.items())
    gauges: dict[str, tuple[str, list[Sample]]] = {
        "last_run_timestamp_seconds": ("When the last run started.", [({}, started)]),
        "duration_seconds": ("How long the last run took.", [({}, report.seconds)]),
        "exit_code": (f"Its verdict: {codes}.", [({}, report.exit_code)]),
        "devices": ("The number of devices that the last run selected.", [({}, len(cards))]),
        "device_exit_code": (
            f"Each device's verdict: {codes}.",
            [(card, EXIT_CODES[device.verdict]) for card, device in cards],
        ),
        "device_probed": (
            "Whether any probe ran on the device.",
            [(card, int(device.probed)) for card, device in cards],
        ),
        "device_checked": (
            "0 if the device was not checked, as with --on-busy skip.",
            [(card, int(device.checked)) for card, device in cards],
        ),
        "device_last_probed_timestamp_seconds": (
            "When a probe last ran on the device. Earlier runs are known only with --history.",
            [
                (card, seconds_of(device.last_probed or report.started))
                for card, device in cards
                if device.last_probed or device.probed
            ],
        ),
        "problem": ("A check that warned, failed or could not tell.", problems),
    }
    unrepaired: list[Sample] = [
        ({**card, "cause": cause}, 1) for card, device in cards for cause in device.unrepaired
    ]
    if unrepaired:
        about = "A fault that a later pass has cleared, with no sign of a repair."
        gauges["device_unrepaired"] = (about, unrepaired)
    if overridden:
        gauges["overridden"] = ("A finding that an override changed, as it was before.", overridden)
    return "".join(_family(name, *each) for name, each in {**gauges, **_measured(report)}.items())
