"""One screen for a fleet: its hosts by verdict, then each diagnosis once."""

from __future__ import annotations

from preflight import text
from preflight.fleet.summary import Diagnosis, Fleet, fold_names
from preflight.reports import PLAIN, Style, table
from preflight.reports.digest import HOST
from preflight.reports.layout import paint, paragraph

_EXAMPLES = 3
_LONGEST_NAMES = 200


def _names(names: list[str], style: Style) -> str:
    folded = fold_names(names)
    return folded if style.verbose else text.clip(folded, _LONGEST_NAMES)


def _diagnosis(diagnosis: Diagnosis, style: Style) -> list[str]:
    first, hosts = diagnosis
    mark, colour = table.MARKS[first.status]
    title = paragraph(
        f"{mark} {_names(list(hosts), style)}, {first.check}: {first.cause}", "", "  "
    )
    lines = [paint(line, colour, style) for line in title]
    # Each file is named with its own trouble, since only that says what to do about it.
    most = len(hosts) if style.verbose or first.cause == "bad-report" else _EXAMPLES
    for name, finding in list(hosts.items())[:most]:
        where = name if finding.device == HOST else f"{name} {finding.device}"
        lines += paragraph(f"{where}: {finding.summary}", "  ", "    ")
    if len(hosts) > most:
        lines.append(f"  and {len(hosts) - most} more, which -v shows")
    return lines + paragraph(first.fix, "  Fix: ", "       ")


def render(fleet: Fleet, style: Style = PLAIN) -> str:
    rows = [f"{'verdict':<12}{'hosts':>6}  which"]
    for verdict, hosts in fleet.by_verdict().items():
        lead = f"{verdict:<12}{len(hosts):>6}  "
        rows += paragraph(
            _names([host.name for host in hosts], style) or "-", lead, " " * len(lead)
        )
    diagnoses = (_diagnosis(diagnosis, style) for diagnosis in fleet.diagnoses)
    return table.join([rows, *diagnoses, paragraph(fleet.verdict_line(), "", "  ")])
