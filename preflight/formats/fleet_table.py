"""One screen for a fleet: its hosts by verdict, then each diagnosis once."""

from preflight.core import text
from preflight.core.fleet import Diagnosis, Fleet
from preflight.core.report import HOST
from preflight.formats import PLAIN, Style, layout, summary, table
from preflight.formats.layout import columns, paint, paragraph

_EXAMPLES = 3
_ALL_REDUCES = 12
_MAX_NAMES_LENGTH = 200


def _names(names: list[str], style: Style) -> str:
    folded = summary.fold_names(names)
    return folded if style.verbose else text.clip(folded, _MAX_NAMES_LENGTH)


def _evidence(fleet: Fleet, diagnosis: Diagnosis, host: str, style: Style) -> list[str]:
    """Describe what one host found. Devices with the same summary share a line."""

    def label(owners: list[str]) -> str:
        devices = summary.fold_ids(owner for owner in dict.fromkeys(owners) if owner != HOST)
        return f"{host} {devices}".rstrip()

    findings = fleet.findings(diagnosis, host)
    owners_of: dict[str, list[str]] = {}
    for owner, check in findings:
        owners_of.setdefault(check.summary, []).append(owner)
    if style.verbose or len(owners_of) == 1:
        return [f"{label(owners)}: {words}" for words, owners in owners_of.items()]
    example, first = findings[0]
    owners = [owner for owner, _ in findings]
    if set(owners) == {example}:
        return [f"{label(owners)}: {first.summary}"]
    return [f"{label(owners)}, for example {example}: {first.summary}"]


def _diagnosis(fleet: Fleet, diagnosis: Diagnosis, style: Style) -> list[str]:
    first, hosts = diagnosis
    mark, colour = table.MARKS[first.status]
    title = paragraph(f"{mark} {_names(list(hosts), style)}, {first.name}: {first.cause}", "", "  ")
    lines = [paint(line, colour, style) for line in title]
    # Every bad file is listed, since each one may be bad in another way.
    most = len(hosts) if style.verbose or first.cause == "bad-report" else _EXAMPLES
    for name in list(hosts)[:most]:
        for line in _evidence(fleet, diagnosis, name, style):
            lines += paragraph(line, "  ", "    ")
    if len(hosts) > most:
        lines.append(f"  and {len(hosts) - most} more, which -v shows")
    return lines + layout.fix(first.fix)


def _all_reduces(fleet: Fleet, style: Style) -> list[str]:
    """List them all if they are few. Otherwise keep round 1, the failures and the slowest."""
    if not (every := fleet.all_reduces()):
        return []
    by_interest = sorted(every, key=lambda each: (each.round > 1, each.gb_per_s or 0))
    shown = set(by_interest if style.verbose else by_interest[:_ALL_REDUCES])
    rows = [
        (
            str(each.round),
            text.clip(text.escape_ci_commands(summary.all_reduce_hosts(each)), 48),
            str(each.ranks),
            summary.all_reduce_rate(each),
            each.result,
        )
        for each in every
        if each in shown
    ]
    lines = columns(("round", "all-reduce", "ranks", "bus GB/s", "result"), rows)
    if more := len(every) - len(shown):
        lines.append(f"and {more} more, which -v shows")
    return lines


def _left_out(paths: list[str], style: Style) -> list[str]:
    if not paths:
        return []
    names = text.listed(paths) if style.verbose else text.truncated_list(paths)
    return paragraph(
        "These files were ignored, since they are hidden, or their names or contents are not "
        f"those of reports: {names}.",
        "",
        "  ",
    )


def render(fleet: Fleet, style: Style = PLAIN) -> str:
    rows = [f"{'verdict':<12}{'hosts':>6}  which"]
    for verdict, names in fleet.by_state().items():
        lead = f"{verdict:<12}{len(names):>6}  "
        rows += paragraph(_names(names, style) or "-", lead, " " * len(lead))
    diagnoses = (_diagnosis(fleet, diagnosis, style) for diagnosis in fleet.diagnoses)
    last = paragraph(summary.fleet_line(fleet), "", "  ")
    left_out = _left_out(list(fleet.left_out), style)
    notes = [
        line for note in summary.fleet_policy_notes(fleet) for line in paragraph(note, "", "  ")
    ]
    return table.join([rows, _all_reduces(fleet, style), *diagnoses, notes, left_out, last])
