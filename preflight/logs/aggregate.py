"""Groups the hits in a job's logs by kind, and drops errors that were followed by a success."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from preflight.core.causes import CAUSES
from preflight.logs import context, normalize, place, scan
from preflight.logs.phrases import Phrase
from preflight.logs.place import Place
from preflight.logs.ranks import Job, Processes
from preflight.logs.result import Evidence
from preflight.logs.scan import Hit
from preflight.logs.signature import Meaning, Role

HARDWARE = frozenset({"device-lost", "memory-fault", "link-fault"})
# Ranks that wait for one that raised an exception time out within this many bytes of it.
_NEARBY_BYTES = 32 * 1024
_WAITING_CAUSES = frozenset({"hang", "driver-error", "unreachable"})
_CANNOT_START = {"driver-mismatch", "arch-unsupported", "fabric-not-ready", "init-failed"}
# Healthy jobs print warnings with these causes, so such a warning counts only if it explains a
# failure.
_ROUTINE = set(CAUSES) - HARDWARE - _CANNOT_START - {"kernel-fault", "workdir-missing"}
# Programs print these when they try something optional, and then go on.
_OFTEN_SURVIVED = frozenset({"library-missing", "driver-missing", "driver-error", "init-failed"})
_RETRIED = frozenset({"unreachable", "network-setup"})  # or another network is used
_LISTED_BYTES = 2 << 20  # by now each rank has printed something
_TAIL_BYTES = 4096
_READ_IN_FULL = 64  # hits of one kind, since a line with no label may name its rank in words


@dataclass
class Match:
    """All hits of one kind: the first one's evidence and place, their count and their ranks."""

    meaning: Meaning
    warning: bool
    evidence: Evidence
    quoted: range
    offset: int
    phrase: Phrase
    place: Place
    processes: Processes
    can_be_root: bool  # whether it can be the root cause without other evidence
    count: int
    last_offset: int
    may_be_survived: bool
    is_ordered: bool = True  # False if it is in several files, without time stamps to order them

    def absorb(self, other: Match) -> None:
        """Count a later match of the same kind. If its time is earlier, it becomes the evidence."""
        self.count += other.count
        self.can_be_root |= other.can_be_root
        self.processes.update(other.processes)
        if not (self.place.time and other.place.time):
            self.is_ordered &= self.evidence.file == other.evidence.file
        elif other.place.time < self.place.time:
            self.evidence, self.quoted, self.offset = other.evidence, other.quoted, other.offset
            self.meaning, self.place = other.meaning, other.place


Matches = dict[object, Match]


def _may_be_waiting(meaning: Meaning) -> bool:
    """Tell whether a rank may print this only because another has ended."""
    is_peer_gone = meaning.cause == "link-fault" and meaning.role is Role.SYMPTOM
    return meaning.cause in _WAITING_CAUSES or is_peer_gone


def _merge(into: Matches, these: Matches) -> None:
    for key, each in these.items():
        if into.setdefault(key, each) is not each:
            into[key].absorb(each)


def _survivors(pending: Matches) -> Matches:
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


class _Log:
    """The matches of one log. The number of signatures bounds their number."""

    def __init__(self, name: str | None, job: Job) -> None:
        self.kept: Matches = {}
        self._ranks_with_bugs: set[int] = set()  # with no success after it
        self.own = place.of_file(name)
        self._name, self._job = name, job
        self._pending: Matches = {}
        self._last_bug = self._last_excuse = -_NEARBY_BYTES
        self._tail, self._size = b"", 0

    def _watched(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            if self._size < _LISTED_BYTES:
                ranks, tasks = place.labels_in(
                    (self._tail[-20:] or b"\n") + normalize.uncoloured(chunk)
                )
                self._job.seen.update(Processes(ranks, tasks))
                self._job.has_local_labels |= b"[default" in chunk
                if ranks and self.own.rank not in ranks:  # its name has some other number
                    self.own = self.own._replace(rank=None)
            self._tail = (self._tail + chunk[-_TAIL_BYTES:])[-_TAIL_BYTES:]
            self._size += len(chunk)
            yield chunk

    def _place(self, hit: Hit) -> Place:
        return place.of_message(hit.block.data, hit.start, hit.end).filled_from(self.own)

    def _match(self, hit: Hit) -> Match:
        meaning, where = hit.meaning, self._place(hit)
        since = hit.offset - self._last_bug if _may_be_waiting(meaning) else _NEARBY_BYTES
        if meaning.role is Role.VAGUE:
            since = min(since, hit.offset - self._last_excuse)
        routine = hit.warning and meaning.cause in _ROUTINE
        is_raised = context.is_raised(hit.block.data, hit.start, hit.end)
        is_mild = meaning.cause in _RETRIED or (meaning.cause in _OFTEN_SURVIVED and not is_raised)
        evidence, quoted = hit.quote(self._name)
        processes = Processes(has_others=where.rank is None and where.task is None)
        processes.add(where)
        self._job.seen.add(where)
        return Match(
            meaning=meaning,
            warning=hit.warning,
            evidence=evidence,
            quoted=quoted,
            offset=hit.offset,
            phrase=hit.phrase,
            place=where,
            processes=processes,
            can_be_root=meaning.role is not Role.FOLLOW_ON
            and since >= _NEARBY_BYTES
            and not routine,
            count=hit.times,
            last_offset=hit.offset,
            may_be_survived=is_mild or (hit.warning and meaning.cause not in HARDWARE),
        )

    def _repeat(self, seen: Match, hit: Hit) -> None:
        """Count a hit of a known kind. Only one from another process is read in full."""
        count = hit.times if hit.phrase is seen.phrase else 0  # a message has several phrases
        labels, known = place.labels_at(hit.block.data, hit.start), seen.processes
        if not known.has(labels) or (labels.rank is None and seen.count < _READ_IN_FULL):
            other = self._match(hit)
            other.count, other.can_be_root = 0, seen.can_be_root
            seen.absorb(other)
            seen.may_be_survived &= other.may_be_survived
            known.add(labels)
        elif labels.rank is None and labels.task is None and self.own.rank is None:
            known.has_others = True
        if hit.skipped_until:  # these hits were only counted, so add every process in that text
            known.update(Processes(*place.labels_in(hit.block.data[hit.start : hit.skipped_until])))
        seen.count += count
        seen.last_offset = hit.offset

    def _note_bug(self, hit: Hit) -> None:
        self._last_bug = hit.offset
        where = place.labels_at(hit.block.data, hit.start).filled_from(self.own)
        self._job.raised.add(where)
        has_waited = any(_may_be_waiting(each.meaning) for each in self._pending.values())
        is_ignored = b"Exception ignored" in hit.block.data[max(hit.start - 1000, 0) : hit.start]
        if where.rank is not None and not (has_waited or is_ignored):
            self._ranks_with_bugs.add(where.rank)
        for each in self._pending.values():
            each.can_be_root &= not each.warning or each.meaning.cause in HARDWARE

    def _note_excuse(self, hit: Hit) -> None:
        self._last_excuse = hit.offset
        for each in self._pending.values():
            is_near = hit.offset - each.offset < _NEARBY_BYTES
            each.can_be_root &= not (is_near and each.meaning.role is Role.VAGUE)

    def _take(self, hit: Hit) -> None:
        role = hit.meaning.role
        if role in (Role.PASSED, Role.FAILED):
            _merge(self.kept, _survivors(self._pending) if role is Role.PASSED else self._pending)
            self._pending = {}
            if role is Role.PASSED:
                self._last_bug, self._ranks_with_bugs = -_NEARBY_BYTES, set()
        elif role is Role.LAUNCHER:
            self._job.read_launcher(hit.block.data, hit.start, self.own)
        elif role is Role.EXCUSE:
            self._note_excuse(hit)
        elif role is Role.BUG:
            if not hit.warning:
                self._note_bug(hit)
        else:
            key = (hit.phrase.signature, role, hit.meaning.cause, hit.warning)
            if key in self._pending:
                self._repeat(self._pending[key], hit)
            else:
                self._pending[key] = self._match(hit)

    def read(self, chunks: Iterable[bytes]) -> None:
        for hit in scan.scan(self._watched(chunks)):
            self._take(hit)
        for each in self._pending.values():
            rest = self._tail[-max(self._size - each.last_offset, 1) :]
            each.can_be_root &= not (each.may_be_survived and context.goes_on_well(rest))
        _merge(self.kept, self._pending)
        self._job.seen.add(self.own)
        self._job.ranks_with_bugs |= self._ranks_with_bugs


def _by_time(seen: list[Match]) -> list[Match]:
    """Sort the matches that have a time among themselves, and leave the others where they are."""
    timed = iter(sorted((m for m in seen if m.place.time), key=lambda m: m.place.time or ""))
    return [next(timed) if each.place.time else each for each in seen]


def matches(logs: Iterable[tuple[str | None, Iterable[bytes]]], job: Job) -> list[Match]:
    """Return the matches of all logs, the earliest first."""
    merged: Matches = {}
    for name, chunks in logs:
        (log := _Log(name, job)).read(chunks)
        _merge(merged, dict(sorted(log.kept.items(), key=lambda item: item[1].offset)))
    seen = list(merged.values())
    for each in seen:  # if a rank raised an exception, all others wait for it
        is_waiting = _may_be_waiting(each.meaning) and each.meaning.role is Role.SYMPTOM
        each.can_be_root &= not (is_waiting and job.ranks_with_bugs - each.processes.ranks)
    return _by_time(seen) if len({each.evidence.file for each in seen}) > 1 else seen
