"""Groups the hits in a log by kind, and drops errors that were followed by a success."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from preflight.core.causes import CAUSES
from preflight.logs.phrases import Phrase
from preflight.logs.result import Evidence
from preflight.logs.scan import Hit
from preflight.logs.signature import Meaning, Role

HARDWARE = frozenset({"device-lost", "memory-fault", "link-fault"})
# Ranks that wait for one that raised an exception time out within this many bytes of it.
_NEARBY_BYTES = 32 * 1024
_WAITING_CAUSES = frozenset({"hang", "driver-error"})
_CANNOT_START = {"driver-mismatch", "arch-unsupported", "fabric-not-ready", "init-failed"}
# Healthy jobs print warnings with these causes, so such a warning counts only if it explains a
# failure.
_ROUTINE = set(CAUSES) - HARDWARE - _CANNOT_START - {"kernel-fault", "workdir-missing"}


@dataclass
class Match:
    """All hits of one kind: the first one's evidence, and their count."""

    meaning: Meaning
    warning: bool
    evidence: Evidence
    quoted: range
    offset: int
    phrase: Phrase
    can_be_root: bool  # whether it can be the root cause without other evidence
    count: int


def _kind(hit: Hit) -> object:
    return hit.phrase.signature, hit.meaning.role, hit.meaning.cause, hit.warning


def _survivors(pending: dict[object, Match]) -> dict[object, Match]:
    """Return the matches to keep after the log reports success.

    These are hardware faults, and a deleted working directory together with a failed init.
    """
    causes = {each.meaning.cause for each in pending.values()}
    pair = {"workdir-missing", "init-failed"}
    lasting = HARDWARE | pair if pair <= causes else HARDWARE
    return {
        key: each
        for key, each in pending.items()
        if each.meaning.cause in lasting
        and (each.meaning.role is Role.FAULT or each.meaning.cause in pair)
    }


def matches(hits: Iterable[Hit], file: str | None) -> list[Match]:
    """Group hits into matches, in log order. The number of signatures bounds their number."""
    kept: dict[object, Match] = {}
    pending: dict[object, Match] = {}
    last_bug = -_NEARBY_BYTES

    def keep(these: dict[object, Match]) -> None:
        for key, each in these.items():
            if kept.setdefault(key, each) is not each:
                kept[key].count += each.count
                kept[key].can_be_root |= each.can_be_root
        pending.clear()

    for hit in hits:
        meaning = hit.meaning
        if meaning.role is Role.PASSED:
            keep(_survivors(pending))
            last_bug = -_NEARBY_BYTES
        elif meaning.role is Role.FAILED:
            keep(pending)
        elif meaning.role is Role.BUG:
            if not hit.warning:
                last_bug = hit.offset
                for each in pending.values():
                    each.can_be_root &= not each.warning or each.meaning.cause in HARDWARE
        elif seen := pending.get(key := _kind(hit)):
            seen.count += hit.times * (hit.phrase is seen.phrase)  # a message has several phrases
        else:
            follows_bug = meaning.cause in _WAITING_CAUSES and hit.offset - last_bug < _NEARBY_BYTES
            routine = hit.warning and meaning.cause in _ROUTINE
            can_be_root = meaning.role is not Role.ECHO and not follows_bug and not routine
            pending[key] = Match(
                meaning,
                hit.warning,
                *hit.quote(file),
                hit.offset,
                hit.phrase,
                can_be_root,
                hit.times,
            )
    keep(pending)
    return sorted(kept.values(), key=lambda each: each.offset)
