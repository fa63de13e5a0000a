"""One screen for a fleet: its hosts by verdict, then each diagnosis once."""

from __future__ import annotations

from preflight.commands.fleet.merge import Diagnosis, Fleet, fold_names
from preflight.core import text
from preflight.formats import PLAIN, Style, table
from preflight.formats.layout import paint, paragraph
from preflight.formats.summary import HOST

_EXAMPLES = 3
_MAX_NAMES_LENGTH = 200


def _names(names: list[str], style: Style) -> str:
    folded = fold_names(names)
    return folded if style.verbose else text.clip(folded, _MAX_NAMES_LENGTH)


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
