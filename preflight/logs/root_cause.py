"""Decides which match is the root cause, and which matches only follow from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from preflight.logs import advice
from preflight.logs.aggregate import HARDWARE, Match
from preflight.logs.ranks import Job, Processes
from preflight.logs.result import Evidence, LogFinding
from preflight.logs.signature import Role

_CANNOT_START = {"no-device", "init-failed"}
_WHILE_RUNNING = {"kernel-fault", "wrong-result", "out-of-memory", "device-occupied"}
# For each cause, the causes that it can produce in other messages, whichever is printed first.
EXPLAINS: dict[str | None, set[str]] = {
    "memory-fault": {*_CANNOT_START, *_WHILE_RUNNING, "device-lost"},
    "device-lost": {*_CANNOT_START, *_WHILE_RUNNING, "driver-missing"},
    "link-fault": {"kernel-fault", "init-failed"},
    "driver-missing": {*_CANNOT_START, "library-missing"},
    "driver-mismatch": {*_CANNOT_START, "arch-unsupported", "driver-missing"},
    "arch-unsupported": _CANNOT_START,
    "fabric-not-ready": _CANNOT_START,
    "no-permission": {*_CANNOT_START, "driver-missing"},
    "library-missing": _CANNOT_START,
    "forked-after-init": _CANNOT_START,
    "workdir-missing": _CANNOT_START,
    "device-occupied": {*_CANNOT_START, "out-of-memory"},
    "init-failed": {"no-device"},
    "shm-too-small": {"disk-full", "out-of-memory"},
    "resource-limit": {"shm-too-small"},
}
# Like EXPLAINS, but only if the other message is a symptom and not a definite fault.
_EXPLAINS_SYMPTOMS: dict[str | None, set[str]] = {
    "no-device": {"init-failed"},
    "arch-unsupported": {"kernel-fault"},
    "out-of-memory": {"driver-mismatch"},
}


def _weight(each: Match) -> int:
    """Rank a match as evidence, from 0 (a follow-on error) to 4 (a definite fault)."""
    role = each.meaning.role
    if role in (Role.FAULT, Role.SYMPTOM):
        return 2 if each.warning else 4 if role is Role.FAULT else 3
    return 1 if role is Role.VAGUE else 0


def _explains(one: Match, other: Match) -> bool:
    """Tell whether `one` can be the cause of `other`."""
    cause, effect = one.meaning.cause, other.meaning.cause
    if one.meaning.role is not Role.FAULT:
        return False
    if effect not in EXPLAINS.get(cause, ()):
        return other.meaning.role is not Role.FAULT and effect in _EXPLAINS_SYMPTOMS.get(cause, ())
    # A warning can only explain an unusable device, unless it is about failing hardware.
    return not one.warning or effect in _CANNOT_START or cause in HARDWARE


def _root(seen: Sequence[Match]) -> Match:
    """Start at the strongest match, and follow the matches that explain it to the root cause."""
    root = max((each for each in seen if each.can_be_root), key=_weight)
    for _ in EXPLAINS:
        deeper = [each for each in seen if _explains(each, root)]
        if not deeper:
            break
        root = max(deeper, key=_weight)
    # Among equal matches, prefer one from which an extractor read details.
    equals = [
        each
        for each in seen
        if each.meaning.cause == root.meaning.cause and _weight(each) == _weight(root)
    ]
    return max(
        equals, key=lambda each: (each.meaning != each.phrase.signature.meaning, each is root)
    )


def _same_message(one: Match, other: Match) -> bool:
    return one.evidence.file == other.evidence.file and one.offset in other.quoted


def _evidence(each: Match) -> Evidence:
    return replace(each.evidence, count=each.count)


def _finding(
    root: Match, followers: Sequence[Match], others: Sequence[Match], job: Job
) -> LogFinding:
    shown = [root]
    for each in followers:
        if not any(_same_message(each, other) for other in shown):
            shown.append(each)
    meaning = root.meaning
    if meaning.vendor is None and meaning.cause in advice.ON_DEVICE:
        vendors = {each.meaning.vendor for each in followers} - {None}
        meaning = replace(meaning, vendor=vendors.pop() if len(vendors) == 1 else None)
    failed, place = Processes(), root.place
    for each in (root, *followers):
        if each.meaning.cause == meaning.cause and each.warning == root.warning:
            failed.update(each.processes)
            if each.evidence.file == root.evidence.file and place.may_be(each.place):
                place = place.filled_from(each.place)
    ranks = job.ranks(failed, (each.processes for each in others if not each.warning))
    place = job.locate(place, failed, root.is_ordered)
    found = advice.finding(meaning, place, _evidence(root), tuple(map(_evidence, shown[1:])))
    return replace(found, ranks=ranks)


def findings(seen: Sequence[Match], job: Job) -> tuple[LogFinding, ...]:
    """Return the root cause first, then any faults that it does not explain."""
    found, every = [], seen
    while any(each.can_be_root for each in seen):
        root = _root(seen)
        followers, rest = [], []
        for each in seen:
            related = each.meaning.cause == root.meaning.cause or _explains(root, each)
            if not related and each.can_be_root and _weight(each) == 4:
                rest.append(each)
            elif each is not root and (related or not each.warning):
                followers.append(each)
        found.append(_finding(root, followers, every, job))
        seen = rest
    return tuple(found)
