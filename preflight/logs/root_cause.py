"""From sightings to findings: which is the root cause, and which only follow from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from preflight.logs import advice
from preflight.logs.aggregate import HARDWARE, Match
from preflight.logs.result import Evidence, LogFinding
from preflight.logs.signature import Role

_DOWN = {"no-device", "init-failed"}
_IN_USE = {"kernel-fault", "wrong-result", "out-of-memory", "device-occupied"}
# What each cause makes other messages say, in whichever order they are printed.
EXPLAINS: dict[str | None, set[str]] = {
    "memory-fault": {*_DOWN, *_IN_USE, "device-lost"},
    "device-lost": {*_DOWN, *_IN_USE, "driver-missing"},
    "link-fault": {"kernel-fault", "init-failed"},
    "driver-missing": {*_DOWN, "library-missing"},
    "driver-mismatch": {*_DOWN, "arch-unsupported", "driver-missing"},
    "arch-unsupported": _DOWN,
    "fabric-not-ready": _DOWN,
    "no-permission": {*_DOWN, "driver-missing"},
    "library-missing": _DOWN,
    "forked-after-init": _DOWN,
    "workdir-missing": _DOWN,
    "device-occupied": {*_DOWN, "out-of-memory"},
    "init-failed": {"no-device"},
    "shm-too-small": {"disk-full", "out-of-memory"},
}
# These explain a message that is only a symptom, but not one that says what went wrong.
_EXPLAINS_SYMPTOMS: dict[str | None, set[str]] = {
    "no-device": {"init-failed"},
    "arch-unsupported": {"kernel-fault"},
    "out-of-memory": {"driver-mismatch"},
}


def _weight(each: Match) -> int:
    role = each.meaning.role
    if role in (Role.FAULT, Role.SYMPTOM):
        return 2 if each.warning else 4 if role is Role.FAULT else 3
    return 1 if role is Role.VAGUE else 0


def _explains(one: Match, other: Match) -> bool:
    cause, effect = one.meaning.cause, other.meaning.cause
    if one.meaning.role is not Role.FAULT:
        return False
    if effect not in EXPLAINS.get(cause, ()):
        return other.meaning.role is not Role.FAULT and effect in _EXPLAINS_SYMPTOMS.get(cause, ())
    # A mere warning accounts for a device that is not there, and for little else.
    return not one.warning or effect in _DOWN or cause in HARDWARE


def _root(seen: Sequence[Match]) -> Match:
    root = max((each for each in seen if each.can_be_root), key=_weight)
    for _ in EXPLAINS:
        deeper = [each for each in seen if _explains(each, root)]
        if not deeper:
            break
        root = max(deeper, key=_weight)
    # Of the messages with its cause, one whose numbers were read says the most.
    peers = [
        each
        for each in seen
        if each.meaning.cause == root.meaning.cause and _weight(each) == _weight(root)
    ]
    return max(
        peers, key=lambda each: (each.meaning != each.phrase.signature.meaning, each is root)
    )


def _same_message(one: Match, other: Match) -> bool:
    return one.evidence.file == other.evidence.file and one.offset in other.quoted


def _evidence(each: Match) -> Evidence:
    return replace(each.evidence, count=each.count)


def _finding(root: Match, followers: Sequence[Match]) -> LogFinding:
    shown = [root]
    for each in followers:
        if not any(_same_message(each, other) for other in shown):
            shown.append(each)
    meaning = root.meaning
    if meaning.vendor is None and meaning.cause in advice.ON_DEVICE:
        vendors = {each.meaning.vendor for each in followers} - {None}
        meaning = replace(meaning, vendor=vendors.pop() if len(vendors) == 1 else None)
    return advice.finding(meaning, _evidence(root), tuple(map(_evidence, shown[1:])))


def findings(seen: Sequence[Match]) -> tuple[LogFinding, ...]:
    """The root cause first, then any fault that it does not account for."""
    found = []
    while any(each.can_be_root for each in seen):
        root = _root(seen)
        followers, rest = [], []
        for each in seen:
            related = each.meaning.cause == root.meaning.cause or _explains(root, each)
            if not related and each.can_be_root and _weight(each) == 4:
                rest.append(each)
            elif each is not root and (related or not each.warning):
                followers.append(each)
        found.append(_finding(root, followers))
        seen = rest
    return tuple(found)
