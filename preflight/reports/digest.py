"""What every format for people says about a report: its problems, and one line on the whole."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from preflight import text
from preflight.causes import CAUSES, EXIT_CODES
from preflight.model import CheckResult, Report

HOST = "host"


class Problem(NamedTuple):
    """A finding that is not a pass or a skip, and all who have it."""

    owners: list[str]
    check: CheckResult

    @property
    def who(self) -> str:
        return fold_ids(self.owners)


def fold_ids(ids: Iterable[str]) -> str:
    """As in `cuda:0-3,7 ascend:1`, which `--device` takes."""
    spans: dict[str, list[list[int]]] = {}
    for name in ids:
        backend, _, index = name.partition(":")
        runs = spans.setdefault(backend if index.isdecimal() else name, [])
        if index.isdecimal() and runs and runs[-1][1] == int(index) - 1:
            runs[-1][1] += 1
        elif index.isdecimal():
            runs.append([int(index), int(index)])
    return " ".join(
        backend
        + (":" if runs else "")
        + ",".join(f"{a}" if a == b else f"{a}-{b}" for a, b in runs)
        for backend, runs in spans.items()
    )


def owned(report: Report) -> list[tuple[str, CheckResult]]:
    """Every check, with the device that it is about or `HOST`."""
    on_devices = [(device.id, check) for device in report.devices for check in device.checks]
    return [*((HOST, check) for check in report.checks), *on_devices]


def _gravity(check: CheckResult) -> int:
    if check.status == "fail" and check.cause in CAUSES:
        return EXIT_CODES[CAUSES[check.cause].verdict]
    return 0 if check.status == "warn" else 1


def problems(report: Report) -> list[Problem]:
    """The gravest first. Devices with the same finding share an entry."""
    found: dict[tuple[object, ...], Problem] = {}
    for owner, check in owned(report):
        if check.status in ("warn", "fail", "error"):
            key = (check.name, check.status, check.cause, check.summary, check.fix)
            found.setdefault(key, Problem([], check)).owners.append(owner)
    return sorted(found.values(), key=lambda problem: -_gravity(problem.check))


def headline(report: Report) -> str:
    """What follows the verdict, as in `1 of 2 devices cannot be used`."""
    total = len(report.devices)
    devices = text.counted(total, "device")
    fit = sum(device.verdict == "healthy" for device in report.devices)
    if report.ok:
        passed = f"{devices} passed" if fit == total else f"{fit} of {devices} passed"
        passed += " passive checks" if report.level == "passive" else ""
        notes = [f"{total - fit} left alone as busy"] if fit < total else []
        if warnings := len(problems(report)) if fit == total else 0:
            notes.append(text.counted(warnings, "warning"))
        return ", ".join([passed, *notes])
    if not total:
        return "no device was checked"
    if fit == total:
        return f"{devices} passed, but the host did not"
    trouble = "gave no clear answer" if report.verdict == "error" else "cannot be used"
    return f"{total - fit} of {devices} {trouble}"
