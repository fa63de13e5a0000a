"""Finds the signatures in a stream, a block at a time, so that no line need fit in memory."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from preflight.core import text
from preflight.logs import context, extractors, normalize, phrases, reader
from preflight.logs.result import Evidence
from preflight.logs.signature import Meaning, Role
from preflight.logs.signatures import SIGNATURES

# Blocks overlap by this much on each side: more than a match and all that is read around it.
_MARGIN = 3072
_READ_BEFORE, _READ_AFTER = 700, 1500
_QUOTE_BEFORE, _QUOTE_AFTER = 120, 220
_KEPT = np.ones(256, dtype=bool)
_KEPT[list(phrases.DROPPED)] = False
_SPACES = bytes([*range(33), *range(127, 256)])
_NOT_ASCII = bytes(range(128, 256))
# Where a message starts and ends, in a log that may have lost its line breaks.
_OPENER = re.compile(rb"(?<![\w.])[\w.]+(?:Error|Exception): |(?<= E )\w|\[(?:ERROR|WARNING)\]")
_CLOSER = re.compile(
    rb"[\r\n]| [_=-]{8}| E +E | \[(?:[a-zA-Z]+\d*|\d{4}-[\d:.TZ-]+)\]:? | [\w/]+\.py:\d+: \w+Error"
)


class Block(NamedTuple):
    """Text without colour codes, and where in the log it starts."""

    data: bytes
    offset: int = 0
    line: int = 1
    column: int = 1

    def after(self, count: int) -> Block:
        """Return the block without its first `count` bytes."""
        breaks = int(np.count_nonzero(np.frombuffer(self.data, np.uint8, count) == ord("\n")))
        column = count - self.data.rfind(b"\n", 0, count) if breaks else self.column + count
        return Block(self.data[count:], self.offset + count, self.line + breaks, column)


class Hit(NamedTuple):
    """One occurrence of a phrase in a log. If there are many, it represents `times` of them."""

    phrase: phrases.Phrase
    meaning: Meaning
    warning: bool
    block: Block
    start: int
    end: int
    times: int
    skipped_until: int  # where the hits that it stands for end, or 0

    @property
    def offset(self) -> int:
        return self.block.offset + self.start

    def quote(self, file: str | None) -> tuple[Evidence, range]:
        """Return the message around the match, and its offsets in the log."""
        data, start = self.block.data, self.start
        left = max(data.rfind(b"\n", 0, start), data.rfind(b"\r", 0, start)) + 1
        if start - left > _QUOTE_BEFORE:
            openers = list(_OPENER.finditer(data, start - _QUOTE_BEFORE, start))
            left = openers[-1].start() if openers else start
        closer = _CLOSER.search(data, self.end, self.end + _QUOTE_AFTER)
        right = closer.start() if closer else self.end + _QUOTE_AFTER
        more = "" if closer or right >= len(data) else " ..."
        quoted = data[left:right].rstrip(_NOT_ASCII if more else b"")  # not half of a character
        words = reader.decode(normalize.unprefixed(b"\n" + quoted))
        place = self.block.after(start)
        evidence = Evidence(file, place.line, place.column, text.printable(words) + more, 1)
        return evidence, range(self.block.offset + left, self.block.offset + right)


@cache
def index() -> phrases.Index:
    return phrases.Index(SIGNATURES)


def _original_offsets(data: bytes) -> memoryview:
    """Return the offset in `data` of each byte of the squeezed text."""
    kept = _KEPT.take(np.frombuffer(data, dtype=np.uint8))
    for prefix in normalize.PREFIX.finditer(data):
        kept[prefix.start() : prefix.end()] = False
    return np.flatnonzero(kept).data


def _without_spaces(data: bytes) -> str:
    return normalize.unprefixed(data).translate(None, _SPACES).decode()


def _hits(block: Block, first: int, last: int) -> Iterator[Hit]:
    """Yield the hits that start between `first` and `last` in the block."""
    data = block.data
    matches = index().matches(phrases.squeeze(normalize.unprefixed(data)))
    if not matches:
        return
    offsets = _original_offsets(data)
    taken, hidden_until = -1, 0
    for phrase, match, times, last_end in matches:
        start, end = offsets[match.start()], offsets[match.end() - 1] + 1
        if start == taken or end <= hidden_until or start >= last:
            continue
        starts = [offsets[match.start(group)] for group in range(len(match.groups()) + 1)]
        if not phrase.fits(data, starts, end):
            continue
        signature = phrase.signature
        if signature.meaning.role is not Role.VAGUE:  # a vague match must not hide a specific one
            taken = start
        meaning: Meaning | None = signature.meaning
        if signature.meaning.role is Role.HARMLESS:
            hidden_until = end
            continue
        if start < first:
            continue
        severity = context.severity_of(data, start, end, phrase.is_name)
        if severity is context.Severity.MENTION:
            continue
        readers = [signature.reader, extractors.BY_CAUSE.get(signature.meaning.cause)]
        if any(readers):
            before = _without_spaces(data[max(start - _READ_BEFORE, 0) : start])
            rest = _without_spaces(data[start : end + _READ_AFTER])
            for read in filter(None, readers):
                meaning = meaning and read(meaning, before, rest)
        if meaning:
            is_warning = severity is context.Severity.WARNING
            until = offsets[last_end - 1] if times > 1 else 0
            yield Hit(phrase, meaning, is_warning, block, start, end, times, until)


def scan(chunks: Iterable[bytes]) -> Iterator[Hit]:
    """Yield the hits in a log, in order."""
    block, first = Block(b""), 0
    for chunk in chunks:
        # Do not change the part that was already searched, since `first` is an offset into it.
        data = block.data[:first] + normalize.uncoloured(block.data[first:] + chunk)
        block = block._replace(data=data)
        last = len(data) - _MARGIN
        if last > 4 * _MARGIN:
            yield from _hits(block, first, last)
            block, first = block.after(last - _MARGIN), _MARGIN
    yield from _hits(block, first, len(block.data))
