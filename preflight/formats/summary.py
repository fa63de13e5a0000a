"""What every format for people says about a report: its problems, and one line on the whole."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from preflight.core import text
from preflight.core.causes import CAUSES, EXIT_CODES
from preflight.core.report import CheckResult, DeviceReport, Report

HOST = "host"


class Problem(NamedTuple):
    """A finding that is not a pass or a skip, and all who have it."""

    owners: list[str]
    check: CheckResult

    @property
    def who(self) -> str:
        return fold_ids(self.owners)


def spans(numbers: Iterable[int], width: int = 1) -> str:
    """As in `0-3,7`."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][-1] == number - 1:
            runs[-1][1:] = [number]
        else:
            runs.append([number])
    return ",".join("-".join(f"{end:0{width}}" for end in run) for run in runs)


def fold_ids(ids: Iterable[str]) -> str:
    """As in `cuda:0-3,7 ascend:1`, which `--device` takes."""
    groups: dict[str, list[int]] = {}
    for name in ids:
        backend, _, index = name.partition(":")
        groups.setdefault(backend, []).extend([int(index)] if index.isdecimal() else [])
    return " ".join(f"{name}:{spans(found)}" if found else name for name, found in groups.items())


def owned(report: Report) -> list[tuple[str, CheckResult]]:
    """Every check, with the device that it is about or `HOST`."""
    on_devices = [(device.id, check) for device in report.devices for check in device.checks]
    return [*((HOST, check) for check in report.checks), *on_devices]


def severity(status: str, cause: str | None) -> int:
    if status == "fail" and cause in CAUSES:
        return EXIT_CODES[CAUSES[cause].verdict]
    return 0 if status == "warn" else 1


def problems(report: Report) -> list[Problem]:
    """The gravest first. Devices with the same finding share an entry."""
    found: dict[tuple[object, ...], Problem] = {}
    for owner, check in owned(report):
        if check.status in ("warn", "fail", "error"):
            key = (check.name, check.status, check.cause, check.summary, check.fix)
            found.setdefault(key, Problem([], check)).owners.append(owner)
    return sorted(found.values(), key=lambda each: -severity(each.check.status, each.check.cause))


def card_line(device: DeviceReport) -> str:
    """Identify a device for a repair ticket. Its index does not say which card to pull."""
    place = " at ".join(filter(None, (device.uuid, device.pci)))
    versions = {"serial": device.serial, "board": device.board, "firmware": device.firmware}
    facts = (f"{name} {value}" for name, value in versions.items() if value)
    return ", ".join(filter(None, (device.smi_id, place, *facts)))


def ticket(report: Report, owners: list[str]) -> list[tuple[str, str]]:
    """The lines that go beside a failure of these devices or of the host, as (title, text)."""
    devices = [device for device in report.devices if device.id in owners]
    lines = [("Card", line) for line in map(card_line, devices) if line]
    drivers = sorted({f"driver {d.driver}" for d in devices or report.devices if d.driver})
    if report.kernel:
        lines.append(("Host", ", ".join([report.host, *drivers, f"Linux {report.kernel}"])))
    return lines


def details(report: Report, owners: list[str], check: CheckResult) -> list[str]:
    """The ticket's lines and the replay command, if the check is a failure."""
    if not blocks(report, check):
        return []
    replay = [("Replay", report.replay)] if report.replay else []
    return [f"{title}: {words}" for title, words in (*ticket(report, owners), *replay)]


def headline(report: Report) -> str:
    """What follows the verdict, as in `1 of 2 devices cannot be used`."""
    total = len(report.devices)
    devices = text.pluralize(total, "device")
    fit = sum(device.verdict == "healthy" for device in report.devices)
    if report.ok:
        passed = f"{devices} passed" if fit == total else f"{fit} of {devices} passed"
        passed += " passive checks" if report.level == "passive" else ""
        notes = [f"{total - fit} left alone as busy"] if fit < total else []
        if warnings := len(problems(report)) if fit == total else 0:
            notes.append(text.pluralize(warnings, "warning"))
        return ", ".join([passed, *notes])
    if not total:
        return "no device was checked"
    if fit == total:
        return f"{devices} passed, but the host did not"
    failure_cause = "gave no clear answer" if report.verdict == "error" else "cannot be used"
    return f"{total - fit} of {devices} {failure_cause}"


def verdict_line(report: Report) -> str:
    facts = f"exit {report.exit_code}, {report.seconds:.1f} s, seed {report.seed}"
    return f"{report.verdict.upper()}: {headline(report)} ({facts})"


def blocks(report: Report, check: CheckResult) -> bool:
    """A failure in a healthy run is a busy device that `--on-busy skip` left alone."""
    return check.status in ("fail", "error") and not report.ok


def brief(report: Report) -> str:
    """The gravest problem, with what matters most first, for a reader that cuts the line short."""
    worst = next(iter(problems(report)), None)
    if worst is None or report.ok:
        return headline(report)
    return f"{worst.who} {worst.check.cause} in {worst.check.name}: {worst.check.summary}"
