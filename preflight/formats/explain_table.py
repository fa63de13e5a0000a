"""An explanation on one screen."""

from __future__ import annotations

from preflight.core import text
from preflight.formats import PLAIN, Style, layout, summary
from preflight.logs.result import Evidence, Explanation, LogFinding

_OWNERS = {"job": "the job's", "environment": "the environment's", "hardware": "the hardware's"}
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


def _where(finding: LogFinding) -> str:
    """Say which rank reported the fault first, and what the other ranks did."""
    rank = None if finding.rank is None else f"rank {finding.rank}"
    host = finding.host and f"host {text.clip(finding.host, 60)}"
    first, ranks = " on ".join(filter(None, (rank, host))), finding.ranks
    if not ranks:
        return first
    same = tuple(number for number in ranks.failed if number != finding.rank)
    parts = (
        first and f"{first} reported it first",
        same and f"{_ranks(same)} had it too",
        ranks.followed and f"{_ranks(ranks.followed)} had other errors",
        ranks.silent and f"{_ranks(ranks.silent)} printed no error",
    )
    words = "; ".join(str(part) for part in parts if part)
    # The rank that all others wait for is the one that prints no error.
    if finding.cause == "hang" and 0 < len(ranks.silent) <= len(ranks.failed):
        words += ", so look there first"
    return words


def render(explanation: Explanation, style: Style = PLAIN) -> str:
    if not explanation.findings:
        return "no device or environment fault found\n"
    root, *others = explanation.findings
    follow_on = [f"{_place(each, root.evidence)}: {each.text}" for each in root.echoes]
    also = [
        f"{_title(each)}, {_place(each.evidence, root.evidence)}: {each.evidence.text}"
        for each in others
    ]
    lines = [
        f"{layout.paint(_title(root), 'red', style)}: probably {_OWNERS[root.owner]} problem",
        "",
        *_rows("cause", root.summary),
        *_rows("where", _where(root)),
        *_rows("evidence", _place(root.evidence), text.clip(root.evidence.text, 260)),
        *_rows("follow-on", *_few(follow_on, 1 if others else _MAX_FOLLOW_ON)),
        *_rows("fix", root.fix),
        *_rows("check", root.command or "No preflight check covers this."),
        *_rows("also", *_few(also, _MAX_OTHERS)),
    ]
    return "\n".join(lines) + "\n"
