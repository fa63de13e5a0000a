"""The phrases that several formats share: lists of devices, problems, and the verdict line."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from preflight.checks import COMPARE
from preflight.core import text
from preflight.core.fleet import Fleet, name_order, problems_of, waived_of, why_not_checked
from preflight.core.limits import LIMITS
from preflight.core.report import (
    NOT_CHECKED,
    AllReduce,
    CheckResult,
    DeviceReport,
    Report,
    state_of,
)
from preflight.core.severity import severity

_HOST_STATES = {
    "healthy": "healthy",
    NOT_CHECKED: NOT_CHECKED,
    "error": "gave no clear answer",
    "busy": "busy",
    "environment": "not set up correctly",
    "faulty": "with a faulty device",
}


class Problem(NamedTuple):
    """A finding that is not a pass or a skip, and the devices that have it."""

    owners: list[str]
    check: CheckResult

    @property
    def who(self) -> str:
        return fold_ids(self.owners)


def spans(numbers: Iterable[int], width: int = 1) -> str:
    """Shorten ascending numbers, as in `0-3,7`."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][-1] == number - 1:
            runs[-1][1:] = [number]
        else:
            runs.append([number])
    return ",".join("-".join(f"{end:0{width}}" for end in run) for run in runs)


def fold_ids(ids: Iterable[str]) -> str:
    """Shorten device ids, as in `cuda:0-3,7 ascend:1`, which `--device` takes."""
    groups: dict[str, list[int]] = {}
    for name in ids:
        backend, _, index = name.partition(":")
        indices = groups.setdefault(backend, [])
        if index.isdecimal():
            indices.append(int(index))
    return " ".join(f"{name}:{spans(found)}" if found else name for name, found in groups.items())


def fold_names(names: Iterable[str]) -> str:
    """Shorten a list of hosts, as in `gpu[01-03,07] login1`."""
    groups: dict[tuple[str, str, int], list[int]] = {}
    for head, tail, width, number in sorted(map(name_order, names)):
        groups.setdefault((head, tail, width), []).append(number)

    def fold(head: str, tail: str, width: int, numbers: list[int]) -> str:
        inner = spans(numbers, width) if width else ""
        return f"{head}[{inner}]{tail}" if numbers[1:] else f"{head}{inner}{tail}"

    return " ".join(fold(*key, numbers) for key, numbers in groups.items())


def _grouped(results: list[tuple[str, CheckResult]]) -> list[Problem]:
    found: dict[object, Problem] = {}
    for owner, check in results:
        key = (check.name, check.status, check.cause, check.summary, check.fix)
        found.setdefault(key, Problem([], check)).owners.append(owner)
    return sorted(found.values(), key=lambda each: severity(each.check), reverse=True)


def problems(report: Report) -> list[Problem]:
    """Return the problems, the most severe first. Devices with the same one share an entry."""
    return _grouped(problems_of(report))


def findings(report: Report) -> list[Problem]:
    """Return the problems, and then those that were waived."""
    return _grouped([*problems_of(report), *waived_of(report)])


def _changed_limit(name: str, value: float) -> str:
    """A report from a newer release may have a limit that this one lacks."""
    return f"{name} = {LIMITS[name].format(value) if name in LIMITS else value}"


def policy_notes(report: Report) -> list[str]:
    """Say which limits were changed, and which overrides have expired."""
    notes = [
        f"The override of {each.check} in {each.file} expired after {each.until}."
        for each in report.overrides
        if each.expired
    ]
    if changed := [_changed_limit(*each) for each in report.limits.items()]:
        notes.append(f"Changed limits: {', '.join(changed)}.")
    return notes


def card_line(device: DeviceReport) -> str:
    """Identify a device for a repair ticket. Its index does not say which card to pull."""
    place = " at ".join(filter(None, (device.uuid, device.pci)))
    versions = {"serial": device.serial, "board": device.board, "firmware": device.firmware}
    facts = (f"{name} {value}" for name, value in versions.items() if value)
    return ", ".join(filter(None, (device.smi_id, place, *facts)))


def ticket(report: Report, owners: list[str]) -> list[tuple[str, str]]:
    """Return the lines that identify these devices and the host, as (title, text)."""
    devices = [device for device in report.devices if device.id in owners]
    lines = [("Card", line) for line in map(card_line, devices) if line]
    drivers = sorted({f"driver {d.driver}" for d in devices or report.devices if d.driver})
    if report.kernel:
        lines.append(("Host", ", ".join([report.host, *drivers, f"Linux {report.kernel}"])))
    return lines


def details(report: Report, owners: list[str], check: CheckResult) -> list[str]:
    """Return the ticket's lines and the replay command, if the check is a failure."""
    if not blocks(report, check):
        return []
    lines = [f"{title}: {words}" for title, words in ticket(report, owners)]
    command = replay(report, check)
    return [*lines, f"Replay: {command}"] if command else lines


def replay(report: Report, check: CheckResult | None = None) -> str | None:
    """Return the command that shows this failure again, or else the most severe one.

    A remembered fault comes from an earlier run, so it has a command of its own.
    """
    check = check or next((problem.check for problem in problems(report)), None)
    command = check.data.get("replay", report.replay) if check else report.replay
    return str(command) if command else None


def _failures(report: Report) -> list[Problem]:
    return [each for each in problems(report) if each.check.status != "warn"]


def headline(report: Report) -> str:
    """Return the words after the verdict, as in `1 of 2 devices cannot be used`."""
    total = len(report.devices)
    devices = text.pluralize(total, "device")
    healthy = sum(device.verdict == "healthy" for device in report.devices)
    unchecked = sum(not device.checked for device in report.devices)
    unhealthy = total - healthy - unchecked
    notes = [f"{unchecked} {NOT_CHECKED}"] if unchecked else []
    if not report.checked:
        return f"{devices} {NOT_CHECKED}"
    if report.ok:
        words = f"{devices} passed" if healthy == total else f"{healthy} of {devices} passed"
        words += " passive checks" if report.level == "passive" else ""
        if healthy == total and (warnings := len(problems(report))):
            notes.append(text.pluralize(warnings, "warning"))
        if waived := len(_grouped(waived_of(report))):
            notes.append(f"{waived} waived")
        if report.picked:
            notes.append(f"picked {fold_ids(report.picked)}")
    elif not healthy + unhealthy:
        return "no device was checked"
    elif not unhealthy and [each.check.name for each in _failures(report)] == [COMPARE.name]:
        words = "no device is blamed"
    elif not unhealthy:
        words = f"{text.pluralize(healthy, 'device')} passed, but the host did not"
    else:
        outcome = "gave no clear answer" if report.verdict == "error" else "cannot be used"
        words = f"{unhealthy} of {devices} {outcome}"
    return ", ".join([words, *notes])


def verdict_line(report: Report, exit_base: int = 0) -> str:
    code = report.exit_code and report.exit_code + exit_base
    facts = f"exit {code}, {report.seconds:.1f} s, seed {report.seed}"
    words = headline(report) if report.checked else "no device has passed"
    return f"{state_of(report).upper()}: {words} ({facts})"


def fleet_line(fleet: Fleet) -> str:
    """Return a fleet's verdict line, as in `FAULTY: 2 of 16 hosts with a faulty device`."""
    groups = fleet.by_state()
    word = fleet.verdict if fleet.verdict in groups else NOT_CHECKED
    share = f"{len(groups[word])} of {text.pluralize(len(fleet.hosts), 'host')}"
    devices = [device for report in fleet.hosts for device in report.devices]
    seen = f"{text.pluralize(len(devices), 'device')} seen"
    if unchecked := sum(not device.checked for device in devices):
        seen += f", {unchecked} {NOT_CHECKED}"
    return f"{word.upper()}: {share} {_HOST_STATES[word]}; {seen} (exit {fleet.exit_code})"


def fleet_policy_notes(fleet: Fleet) -> list[str]:
    """Say what was skipped, waived or changed, once for all hosts that have it in common."""
    hosts_of: dict[str, list[str]] = {}
    for report in fleet.hosts:
        waived = (
            f"Waived: {check.name}, {check.cause} ({check.override.reason})."
            for _, check in waived_of(report)
            if check.override
        )
        skip = [f"Not checked: {reason}."] if (reason := why_not_checked(report)) else []
        for note in dict.fromkeys((*skip, *waived, *policy_notes(report))):
            hosts_of.setdefault(note, []).append(report.host)
    return [f"{fold_names(hosts)}: {note}" for note, hosts in hosts_of.items()]


def all_reduce_hosts(each: AllReduce) -> str:
    return " and ".join(each.pair) or f"all {each.hosts} hosts"


def all_reduce_rate(each: AllReduce) -> str:
    return "-" if each.gb_per_s is None else text.figure(each.gb_per_s)


def blocks(report: Report, check: CheckResult) -> bool:
    """Whether a check fails the run. A failure of a device that `pick` did not choose does not."""
    return check.status in ("fail", "error") and not report.ok


def why_excused(report: Report, problem: Problem) -> str | None:
    """Say why a failure does not change the verdict. This happens only in a job's report."""
    if not report.ok or problem.check.status in ("warn", "skip"):
        return None
    return (
        f"The job gets only {fold_ids(report.picked)}, so a failure of another device does not "
        "count."
    )


def describe(problem: Problem) -> str:
    check = problem.check
    return f"{problem.who} {check.cause} in {check.name}: {check.summary}"


def brief(report: Report) -> str:
    """Describe the most severe problem in one line, which a monitor may cut short."""
    worst = next(iter(problems(report)), None)
    if worst is None or report.ok:
        return headline(report)
    return describe(worst)
