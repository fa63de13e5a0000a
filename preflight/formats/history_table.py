"""A history: a row for each device, then the failures and changes of each."""

from preflight.core import text
from preflight.core.history import History, Record
from preflight.formats import PLAIN, Style, table
from preflight.formats.layout import columns, paint, paragraph

_NAME_WIDTH = 20


def failures(record: Record) -> str:
    ranked = sorted(record.failures.items(), key=lambda pair: -pair[1])
    return ", ".join(f"{cause} {count}" for cause, count in ranked)


def job_failures(record: Record) -> str:
    return f"{record.failed_jobs} of {record.jobs} ({record.failed_jobs / record.jobs:.0%})"


def _jobs(history: History) -> list[str]:
    """Show how the commands of `preflight run` have ended on each device."""
    used = [(history.label(record), record) for record in history.devices if record.jobs]
    rows = [[text.escape_ci_commands(label), job_failures(record)] for label, record in used]
    lines = columns(["device", "failed jobs"], rows) if rows else []
    for label, record in used:
        if record.job_note:
            advice = (
                "`preflight run` chooses this device last. To test it, run `preflight compare -- "
                "COMMAND`."
            )
            lines += paragraph(f"{label}: {record.job_note} {advice}", "", "  ")
    return lines


def card(record: Record) -> str:
    return ", ".join(
        filter(None, (record.uuid, record.pci, record.serial and f"serial {record.serial}"))
    )


def _attention(history: History) -> str:
    devices = f"{len(history.devices)} of {text.pluralize(history.all_devices, 'device')}"
    hosts = text.pluralize(len(history.hosts), "host")
    files = text.pluralize(history.files, "file")
    words = f"In {files}, {devices} and {hosts} need attention."
    if history.unread:
        words += f" {text.pluralize(len(history.unread), 'more file')} could not be read."
    return words


def notes(record: Record) -> list[str]:
    """Say what is still open, even though the last run may have passed."""
    lines = [] if record.state == "replaced" else record.unrepaired
    lines = [f"No repair was seen: {line}." for line in lines]
    if record.moved_to:
        lines.append(f"This card is now in {record.moved_to}, whose history lacks these failures.")
    return (
        [*lines, f"preflight has not run on it since {record.silent_since}."]
        if record.silent_since
        else lines
    )


def headline(history: History) -> str:
    words = "No run was recorded in this period."
    if history.runs:
        words = f"{text.pluralize(history.runs, 'run')} from {history.first} to {history.last}."
    if history.is_many:
        return f"{words} {_attention(history)}"
    if not history.runs:
        return words
    current = [each for each in history.devices if each.state != "replaced"]
    groups = {
        "Flapping": [each for each in current if each.flapping],
        "Failed": [each for each in current if each.failed and not each.flapping],
        "Missing": [each for each in current if each.state == "missing"],
        "Replaced": [each for each in history.devices if each.state == "replaced"],
    }
    found = [
        f"{title}: {', '.join(map(history.label, records))}."
        for title, records in groups.items()
        if records
    ]
    return " ".join([words, *(found or ["No device has failed."])])


def _row(label: str, record: Record) -> list[str]:
    name, now = table.short_name(record.name, _NAME_WIDTH), record.state.partition(" ")[0]
    counts = map(str, (record.runs, record.probes, record.failed))
    cells = [label, name, *counts, "yes" if record.flapping else "no", now]
    return list(map(text.escape_ci_commands, cells))


def _details(label: str, record: Record, style: Style) -> list[str]:
    if not (record.failed or record.changes or record.file or notes(record)):
        return []
    title = f"{label} is {record.state}" + (f"; {card(record)}" if card(record) else "")
    lines = [paint(line, "bold", style) for line in paragraph(title, "", "  ")]
    if record.failed:
        words = (
            f"Failed {record.failed} of {text.pluralize(record.runs, 'run')}: {failures(record)}."
        )
        if record.faulty_runs > record.failed:
            words += f" It was faulty in {record.faulty_runs} runs, since a fault is remembered."
        if record.flapping:
            words += f" It passed in between, and failed {record.episodes} separate times."
        lines += paragraph(words, "  ")
    for note in (*notes(record), *([f"File: {record.file}"] if record.file else [])):
        lines += paragraph(note, "  ", "    ")
    changes = [f"{change.time}, {change.change}" for change in record.changes]
    if changes and not style.verbose:
        changes = [f"Last change: {changes[0]}"]
    for change in changes:
        lines += paragraph(change, "  ", "    ")
    return lines


def render(history: History, style: Style = PLAIN) -> str:
    heads = ["device", "name", "runs", "probed", "failed", "flapping", "now"]
    cells = [_row(history.label(each), each) for each in history.devices]
    rows = columns(heads, cells) if cells else []
    details = (_details(history.label(r), r, style) for r in (*history.devices, *history.hosts))
    unread = [line for reason in history.unread for line in paragraph(reason, "", "  ")]
    last = paragraph(headline(history), "", "  ")
    return table.join([rows, _jobs(history), *details, unread, last])
