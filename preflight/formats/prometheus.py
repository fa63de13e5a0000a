"""Metrics for node-exporter's textfile collector, which drops a file that has time stamps."""

from collections.abc import Iterable

from preflight.core.causes import EXIT_CODES
from preflight.core.report import Report, all_checks, seconds_of
from preflight.core.text import escape_ci_commands
from preflight.formats import PLAIN, Style

Sample = tuple[dict[str, str], float]


def _label(name: str, value: str) -> str:
    escaped = escape_ci_commands(value).replace("\\", "\\\\").replace('"', '\\"')
    return f'{name}="{escaped}"'


def _gauge(name: str, about: str, samples: Iterable[Sample]) -> str:
    lines = [f"# HELP preflight_{name} {about}", f"# TYPE preflight_{name} gauge"]
    for labels, value in samples:
        pairs = ",".join(_label(*pair) for pair in labels.items())
        lines.append(f"preflight_{name}{f'{{{pairs}}}' if pairs else ''} {value}")
    return "\n".join(lines) + "\n"


def render(report: Report, style: Style = PLAIN) -> str:
    started = seconds_of(report.started)
    cards = [
        ({"device": d.id, "name": d.name, "uuid": d.uuid or "", "pci": d.pci or ""}, d)
        for d in report.devices
    ]
    problems: list[Sample] = [
        ({"device": owner, "check": check.name, "status": check.status, "cause": check.cause}, 1)
        for owner, check in all_checks(report)
        if check.cause
    ]
    codes = ", ".join(f"{code} {verdict}" for verdict, code in EXIT_CODES.items())
    gauges: dict[str, tuple[str, list[Sample]]] = {
        "last_run_timestamp_seconds": ("When the last run started.", [({}, started)]),
        "duration_seconds": ("How long it took.", [({}, report.seconds)]),
        "exit_code": (f"Its verdict: {codes}.", [({}, report.exit_code)]),
        "devices": ("The devices that it selected.", [({}, len(cards))]),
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
    return "".join(_gauge(name, *gauge) for name, gauge in gauges.items())
