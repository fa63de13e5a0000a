"""The table: what failed and its fix, a row for each device, the warnings, and the verdict."""

from __future__ import annotations

import re

from preflight.checks import AUTO, COMPARE, DEVICE_COUNT, DISCOVERY, REGISTRY, row_of
from preflight.core import text
from preflight.core.check_spec import SITE_COLUMN
from preflight.core.report import CheckResult, DeviceReport, Report, state_of
from preflight.core.severity import is_problem, severity
from preflight.core.text import escape_ci_commands
from preflight.core.vendors import NAME_FILLER
from preflight.formats import PLAIN, Style, layout, measured, summary
from preflight.formats.layout import WIDTH, columns, paint, paragraph

MARKS = {
    "skip": ("-", "dim"),
    "pass": ("ok", "green"),
    "warn": ("warn", "yellow"),
    "error": ("ERR", "yellow"),
    "fail": ("FAIL", "red"),
}
_WAIVED = ("waived", "dim")
_NARROWEST_NAME = 4
_DETAILS = re.compile(r" \((?![A-Z_]+\)).*")  # which -v has; the name of an error code stays


def _column(check: CheckResult) -> str | None:
    return row_of(check.name).column


def _is_skip_shown(device: DeviceReport, check: CheckResult) -> bool:
    """Whether the table shows that a check was skipped, since that leaves some faults unseen."""
    return device.id.partition(":")[0] in row_of(check.name).shows_skip


def _cell(checks: list[CheckResult], style: Style) -> str:
    if not checks:
        return paint(*MARKS["skip"], style)
    check = max(checks, key=severity)
    if not is_problem(check) and any(each.is_waived for each in checks):
        return paint(*_WAIVED, style)
    mark, colour = MARKS[check.status]
    percent = check.metrics.get(row_of(check.name).cell or "") if check.status == "pass" else None
    return paint(mark if percent is None else f"{percent:.0f}%", colour, style)


def _verdict(verdict: str, is_fine: bool, style: Style) -> str:
    colour = {"healthy": "green", "faulty": "red"}.get(verdict, "yellow")
    return paint(verdict if is_fine else verdict.upper(), colour, style)


def _state(device: DeviceReport, style: Style) -> str:
    return _verdict(state_of(device), device.verdict == "healthy" or not device.checked, style)


def headings(report: Report) -> list[str]:
    checks = ((device, check) for device in report.devices for check in device.checks)
    shown = {
        _column(c) for d, c in checks if c.status != "skip" or c.is_waived or _is_skip_shown(d, c)
    }
    every = (*(row.column for row in REGISTRY.values()), SITE_COLUMN)
    return list(dict.fromkeys(column for column in every if column and column in shown))


def cells(device: DeviceReport, heads: list[str], style: Style = PLAIN) -> list[str]:
    return [_cell([c for c in device.checks if _column(c) == head], style) for head in heads]


def _grid(report: Report, style: Style) -> list[str]:
    heads = headings(report)

    def rows(name_width: int, style: Style) -> list[str]:
        def row(device: DeviceReport) -> list[str]:
            marks = cells(device, heads, style)
            return [device.id, short_name(device.name, name_width), *marks, _state(device, style)]

        return columns(["device", "name", *heads, "verdict"], [row(d) for d in report.devices])

    room = WIDTH - max(map(len, rows(len("name"), PLAIN))) + len("name")
    return rows(max(room, _NARROWEST_NAME), style)


def _figures_grid(devices: list[DeviceReport], heads: list[str], style: Style) -> list[str]:
    """Show the figures of devices of one kind, and the columns of checks in `heads`."""
    figures = list(map(measured.headline_figures, devices))
    titles = list(dict.fromkeys(title for each in figures for title in each))

    def rows(titles: list[str], heads: list[str], style: Style) -> list[str]:
        lines = [
            [
                d.id,
                *(str(own.get(t, "-")) for t in titles),
                *cells(d, heads, style),
                _state(d, style),
            ]
            for d, own in zip(devices, figures)
        ]
        return columns(["device", *titles, *heads, "verdict"], lines)

    if not heads or max(map(len, rows(titles, heads, PLAIN))) <= WIDTH:
        return rows(titles, heads, style)
    return [*rows(titles, [], style), "", *rows([], heads, style)]


def _measured_grids(report: Report, style: Style) -> list[list[str]]:
    """Show what was measured. A column of checks is left out if it has no problem."""
    checks = [check for device in report.devices for check in device.checks]
    troubled = {_column(check) for check in checks if is_problem(check) or check.is_waived}
    heads = [head for head in headings(report) if head in troubled]
    kinds: dict[str, list[DeviceReport]] = {}
    for device in report.devices:
        kinds.setdefault(measured.description(device), []).append(device)
    blocks = []
    for title, devices in kinds.items():
        lines = [paint(line, "bold", style) for line in paragraph(title, "", "  ")]
        blocks.append(lines + _figures_grid(devices, heads, style))
    passed = {_column(check) for check in checks if check.status == "pass"} - troubled
    footer = []
    if any(check.ratings for check in checks):
        footer.append(
            "In brackets: the share of the theoretical peak, which is never fully reached."
        )
    if folded := [head for head in headings(report) if head in passed]:
        footer += paragraph(f"No problem in: {', '.join(folded)}.", "", "  ")
    return [*blocks, footer]


def _grids(report: Report, style: Style) -> list[list[str]]:
    if any(map(measured.headline_figures, report.devices)):
        return _measured_grids(report, style)
    return [_grid(report, style)] if report.devices else []


def short_name(name: str, width: int) -> str:
    name = escape_ci_commands(name)
    if len(name) > width:
        name = re.sub(NAME_FILLER, "", name)
    return text.clip(name, width)


def _sentence(words: str) -> str:
    return words if words.endswith((".", "?", "!")) else f"{words}."


def _problem(problem: summary.Problem, report: Report, style: Style) -> list[str]:
    check = problem.check
    mark, colour = _WAIVED if check.is_waived else MARKS[check.status]
    title = paragraph(f"{mark} {problem.who}, {check.name}: {check.cause}", "", "  ")
    lines = [paint(line, colour, style) for line in title]
    lines += paragraph(_sentence(check.summary), "  ")
    if check.is_waived:
        return lines
    if excuse := summary.why_excused(report, problem):
        lines += paragraph(excuse, "  ")
    if check.status != "warn":
        for label, words in summary.ticket(report, problem.owners):
            lines += paragraph(words, f"  {label}: ", " " * 8)
    return lines + layout.fix(check.fix)


def _replay(report: Report) -> list[str]:
    if report.ok or not report.devices or not (command := summary.replay(report)):
        return []
    return layout.command(command, "Replay:", " ")


def _absent_vendors(report: Report) -> list[CheckResult]:
    """Return the searches that found nothing, if no other finding says why there is no device."""
    searches = {row.name for row in DISCOVERY.values()}
    checks = [c for c in report.checks if c.name in searches and c.status == "skip"]
    counts = [
        c.summary for c in report.checks if c.name == DEVICE_COUNT.name and c.status == "fail"
    ]
    repeats_one = any(check.summary in counts for check in checks)  # as when Slurm gave no GPU
    return checks if counts and not repeats_one and not report.devices else []


def notes(report: Report) -> list[str]:
    """Say why checks and vendors were skipped. Expected skips show only with -v."""
    reasons: dict[str, dict[str, list[str]]] = {}
    for device in report.devices:
        for check in device.checks:
            is_unexpected = check.status == "skip" and not (check.expected_skip or check.is_waived)
            if is_unexpected and _is_skip_shown(device, check):
                reason = _DETAILS.sub("", check.summary)
                reasons.setdefault(reason, {}).setdefault(device.id, []).append(check.name)
    lines = []
    told = (AUTO.name, COMPARE.name)
    auto = [check for check in report.checks if check.name in told and check.status == "pass"]
    for check in auto + _absent_vendors(report):
        lines += paragraph(_sentence(f"{check.name}: {check.summary}"), "", "  ")
    for check in report.checks:
        if check.note:
            lines += paragraph(_sentence(f"Note: {check.note}"), "", "  ")
    for reason, owners in reasons.items():
        names = dict.fromkeys(name for names in owners.values() for name in names)
        note = f"Skipped on {summary.fold_ids(owners)}: {', '.join(names)}; {reason}."
        lines += paragraph(note, "", "  ")
    for note in (*measured.notes(report), *summary.policy_notes(report)):
        lines += paragraph(note, "", "  ")
    return lines


def _every_check(report: Report, style: Style) -> list[list[str]]:
    sections = [(f"host {report.host}", report.checks)]
    for device in report.devices:
        title = ", ".join(filter(None, (device.id, device.name, device.uuid, device.pci)))
        sections.append((title, device.checks))
    blocks = []
    for title, checks in sections:
        lines = [paint(line, "bold", style) for line in paragraph(title, "", "  ")]
        skipped: dict[str, list[str]] = {}  # by reason
        for check in checks:
            if check.status == "skip":
                skipped.setdefault(check.summary, []).append(check.name)
                continue
            mark, colour = MARKS[check.status]
            lead = f"  {mark:<5}{check.name:<16} "
            first, *rest = paragraph(check.summary or "-", lead, " " * len(lead))
            lines += [first.replace(mark, paint(mark, colour, style), 1), *rest]
        for reason, names in skipped.items():
            entry = paragraph(f"{', '.join(names)}: {reason}", "  skip ", " " * 7)
            lines += [paint(line, "dim", style) for line in entry]
        blocks.append(lines)
    return blocks


def explanations(report: Report, style: Style) -> list[list[str]]:
    return [notes(report), *(_problem(p, report, style) for p in summary.findings(report))]


def join(blocks: list[list[str]]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def render(report: Report, style: Style = PLAIN) -> str:
    word = state_of(report).upper()
    last = paragraph(summary.verdict_line(report, style.exit_base), "", "  ")
    last[0] = last[0].replace(word, _verdict(state_of(report), False, style), 1)
    problems = summary.findings(report)
    failures = [each for each in problems if summary.blocks(report, each.check)]
    return join(
        [
            *(_problem(each, report, style) for each in failures),
            *_grids(report, style),
            *(_every_check(report, style) if style.verbose else []),
            notes(report),
            *(_problem(each, report, style) for each in problems if each not in failures),
            [line for each in report.changes for line in paragraph(each, "Changed: ", "  ")],
            _replay(report),
            last,
        ]
    )
