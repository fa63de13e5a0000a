"""An explanation on one screen."""

from __future__ import annotations

from collections.abc import Sequence

from preflight.core import text
from preflight.formats import PLAIN, Style, layout, summary
from preflight.logs.result import Ending, Evidence, Explanation, LogFinding

_OWNERS = {"job": "the job's", "environment": "the environment's", "hardware": "the hardware's"}
_NOT_RECOGNISED = "the cause is not recognised"
# Each kind of ending: in a few words, and as the headline of a log with no cause.
_ENDINGS = {
    "success": ("success", "The job seems to have succeeded."),
    "exception": ("an error", f"The job failed, and {_NOT_RECOGNISED}."),
    "signal": ("a signal", f"A signal ended the job, and {_NOT_RECOGNISED}."),
    "time-limit": ("the time limit", "The job reached its time limit."),
    "preemption": ("a pre-emption", "The job was pre-empted."),
    "node-failure": ("a node failure", "A host of the job has failed."),
    "collective-timeout": ("a time-out in a collective", "A collective operation timed out."),
    "unknown": ("unknown", "The log does not show how the job ended."),
}
_LABEL = 10
_MAX_FOLLOW_ON, _MAX_OTHERS = 3, 2
_FAR = 400  # beyond this column, a place is hard to find without its column number


def _place(evidence: Evidence, root: Evidence | None = None) -> str:
    place = f"line {evidence.line}"
    if evidence.column > _FAR:
        place += f", column {evidence.column}"
    if evidence.file and not (root and root.file == evidence.file):
        name = text.printable(evidence.file)
        place = f"{name if len(name) < 60 else '...' + name[-56:]}, {place}"
    return place + (f" ({evidence.count} times)" if evidence.count > 1 else "")


def _rows(label: str, *paragraphs: str) -> list[str]:
    indent = " " * _LABEL
    lines = [line for words in paragraphs for line in layout.paragraph(words, indent)]
    return [label.ljust(_LABEL) + lines[0][_LABEL:], *lines[1:]] if lines else []


def _few(entries: list[str], most: int) -> list[str]:
    shown = [text.clip(entry, 2 * (layout.WIDTH - _LABEL) - 20) for entry in entries[:most]]
    return shown + ([f"and {len(entries) - most} more"] if len(entries) > most else [])


def _title(finding: LogFinding) -> str:
    return finding.cause + (f" on {finding.device}" if finding.device else "")


def _ranks(numbers: tuple[int, ...]) -> str:
    noun = "ranks" if len(numbers) > 1 else "rank"
    return f"{noun} {text.clip(summary.spans(numbers), 40)}"


def _process(subject: LogFinding | Ending) -> str:
    rank = None if subject.rank is None else f"rank {subject.rank}"
    return " on ".join(filter(None, (rank, subject.host and f"host {text.clip(subject.host, 60)}")))


def _where(finding: LogFinding, ending: Ending) -> str:
    """Say which rank reported the fault first, and what the other ranks did."""
    first, ranks = _process(finding), finding.ranks
    if not ranks:
        return first
    if ending.kind == "collective-timeout" and finding.cause == "hang" and len(ranks.failed) > 1:
        waited = f"{_ranks(ranks.failed)} timed out"
        if not 0 < len(ranks.silent) <= len(ranks.failed):
            return f"{waited}. The logs do not show which rank they waited for."
        silent = (
            first
            if finding.rank is not None
            else " on ".join(filter(None, (_ranks(ranks.silent), first)))
        )
        return f"{silent} printed no error, so start the search there; {waited}"
    same = tuple(number for number in ranks.failed if number != finding.rank)
    parts = (
        first and f"{first} reported it first",
        same and f"{_ranks(same)} had the same error",
        ranks.followed and f"{_ranks(ranks.followed)} had other errors",
        ranks.silent and f"{_ranks(ranks.silent)} printed no error",
    )
    return "; ".join(str(part) for part in parts if part)


def _quoted(ending: Ending) -> list[str]:
    if not (ending.text and ending.line):
        return []
    return [_place(Evidence(ending.file, ending.line, 1, "", 1)), text.clip(ending.text, 260)]


def _listed(findings: Sequence[LogFinding], root: Evidence | None) -> list[str]:
    titles = (" of ".join(filter(None, (_title(each), each.host))) for each in findings)
    places = (f"{_place(each.evidence, root)}: {each.evidence.text}" for each in findings)
    return _few([f"{title}, {place}" for title, place in zip(titles, places)], _MAX_OTHERS)


def _without_cause(ending: Ending) -> list[str]:
    where = ", ".join(filter(None, (_process(ending), ending.device)))
    rows = [*_rows("where", where), *_rows("evidence", *_quoted(ending))]
    return [
        _ENDINGS[ending.kind][1],
        "",
        *_rows("cause", "no device or environment fault found"),
        *rows,
    ]


def _with_cause(explanation: Explanation, style: Style) -> list[str]:
    (root, *others), ending = explanation.findings, explanation.ending
    follow_on = [f"{_place(each, root.evidence)}: {each.text}" for each in root.echoes]
    ended = _ENDINGS[ending.kind][0]
    if ending.text and (ending.file, ending.line) != (root.evidence.file, root.evidence.line):
        ended = _few([": ".join([f"{ended}, {_quoted(ending)[0]}", ending.text])], 1)[0]
    return [
        f"{layout.paint(_title(root), 'red', style)}: probably {_OWNERS[root.owner]} problem",
        "",
        *_rows("cause", root.summary),
        *_rows("where", _where(root, ending)),
        *_rows("evidence", _place(root.evidence), text.clip(root.evidence.text, 260)),
        *_rows("ending", ended),
        *_rows("follow-on", *_few(follow_on, 1 if others else _MAX_FOLLOW_ON)),
        *_rows("fix", root.fix),
        *_rows("check", root.command or "No preflight check covers this."),
        *_rows("also", *_listed(others, root.evidence)),
    ]


def render(explanation: Explanation, style: Style = PLAIN) -> str:
    if explanation.findings:
        lines = _with_cause(explanation, style)
    else:
        lines = _without_cause(explanation.ending)
    if earlier := _listed(explanation.earlier, None):
        lines += _rows("note", "A fault that does not seem to have ended this run:", *earlier)
    return "\n".join(lines) + "\n"
