"""Reads what one run has produced, and describes how two runs differ."""

from __future__ import annotations

import glob
import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from preflight.core import text
from preflight.frameworks import operator_hashes

_TAIL_BYTES = _MAX_LINE_BYTES = 64 << 10
_KEPT_MATCHES, _MAX_MATCH_BYTES = 2000, 80
_CHUNK = 1 << 20


class Stream:
    """One output stream of a run. Its memory does not grow with the output."""

    def __init__(self, pattern: Any, copy: IO[bytes] | None) -> None:
        self._pattern, self._copy, self._line = pattern, copy, b""
        self.digest = hashlib.sha256()
        self.matches: list[bytes] = []  # only the first ones, for a message
        self.tail = b""

    def add(self, chunk: bytes) -> None:
        self.tail = (self.tail + chunk)[-_TAIL_BYTES:]
        if self._copy:
            self._copy.write(chunk)
        if self._pattern:
            # Only the start of a long line is searched, wherever the chunks happen to end.
            *lines, rest = (self._line + chunk).replace(b"\r", b"\n").split(b"\n")
            self._line = rest[:_MAX_LINE_BYTES]
            for line in lines:
                self._search(line[:_MAX_LINE_BYTES])

    def end(self) -> None:
        if self._line:
            self._search(self._line)

    def _search(self, line: bytes) -> None:
        for match in self._pattern.finditer(line):
            if found := b" ".join(filter(None, match.groups() or [match.group()])):
                self.digest.update(found + b"\n")
                if len(self.matches) < _KEPT_MATCHES:
                    self.matches.append(found[:_MAX_MATCH_BYTES])


def file_digest(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
    return digest.hexdigest()


def files_in(folder: str, pattern: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the digest of each file that matches."""
    for path in glob.iglob(os.path.join(glob.escape(folder), pattern), recursive=True):
        if os.path.isfile(path):
            yield os.path.relpath(path, folder), file_digest(path)


class Result(NamedTuple):
    """All that is compared of a run that passed."""

    of_matches: tuple[str, ...]  # a digest for each stream
    matches: list[bytes]
    files: dict[str, str]  # digests, by name
    operators: list[tuple[str, str]]  # the digest and the path of each process's hashes

    def key(self) -> str:
        """Return a digest of it all. The order in which processes start is left out."""
        of_operators = sorted(digest for digest, _ in self.operators)
        parts = (self.of_matches, sorted(self.files.items()), of_operators)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _unmatched(own: Iterable[tuple[str, str]], other: Iterable[tuple[str, str]]) -> list[str]:
    known = {digest for digest, _ in other}
    return [path for digest, path in own if digest not in known]


def _quoted(match: bytes | None) -> str:
    return "nothing" if match is None else repr(match.decode(errors="replace"))


def difference(odd: Result, usual: Result) -> str:
    """Describe the first difference of each kind."""
    notes = []
    ours, theirs = (
        _unmatched(odd.operators, usual.operators),
        _unmatched(usual.operators, odd.operators),
    )
    if ours and theirs:
        notes.append(operator_hashes.first_difference(ours[0], theirs[0]))
    elif len(odd.operators) != len(usual.operators):
        notes.append("a different number of processes used torch")
    if odd.of_matches != usual.of_matches:
        pairs = enumerate(itertools.zip_longest(odd.matches, usual.matches), 1)
        differing = (
            f"match {n} is {_quoted(a)}, not {_quoted(b)}" for n, (a, b) in pairs if a != b
        )
        notes.append(next(differing, "a later part of the matched output differs"))
    names = sorted({name for name, _ in odd.files.items() ^ usual.files.items()})
    if names:
        notes.append(f"these files differ: {text.truncated_list(names, 3)}")
    return "; ".join(notes)
