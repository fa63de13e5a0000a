"""A log's bytes, however it was compressed or encoded, as chunks in which ASCII is ASCII."""

from __future__ import annotations

import codecs
import gzip
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import charset_normalizer

from preflight.core.errors import UsageError

CHUNK = 128 * 1024
HEAD = 8 * CHUNK  # a model file may start with a long stretch of text
# Terminals put these in logs, and any language may. They do not make a file binary.
_NOT_JUDGED = b"\a\b\x1b" + bytes(range(128, 256))
# Nor do the zeros of UTF-16, or of a log that was truncated while it was open.
_ZEROS_IN_TEXT = re.compile(rb"\0(?:\0{15,}|(?<!\0\0)(?!\0))")

Warn = Callable[[str], None]


class BinaryFile(UsageError):
    """The file is not text."""


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._rest = iter(chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count


def as_file(chunks: Iterable[bytes]) -> io.BufferedReader[Any]:
    """Make a file of chunks. It has no name, so xopen detects the format from the content."""
    return io.BufferedReader(_Chunks(chunks))


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK), b"")


def _decompressed(file: IO[bytes], name: str, warn: Warn) -> Iterator[bytes]:
    from xopen import xopen

    # When the end is damaged, a read raises an error and drops what it had decompressed: the last
    # lines of the log. So let the decompressor write straight into a buffer of ours.
    buffer = bytearray(CHUNK + io.DEFAULT_BUFFER_SIZE)
    try:
        content: Any = xopen(as_file(chunks_of(file)), "rb", threads=0)
        while count := getattr(content, "_buffer", content).readinto1(buffer):
            yield bytes(memoryview(buffer)[:count])
            buffer[:count] = bytes(count)
    except (EOFError, gzip.BadGzipFile):  # as a killed job leaves it
        warn(f"{name} is cut short; reading what is there")
        yield bytes(buffer).rstrip(b"\0")
    except UsageError:
        raise
    except Exception as error:  # each decompressor has its own kinds of error
        reason = getattr(error, "strerror", None) or f"it is damaged ({error})"
        raise UsageError(f"cannot read {name}: {reason}") from None


def decompress(file: IO[bytes], name: str, warn: Warn) -> tuple[bytes, Iterator[bytes]]:
    """Return the head of the content, and the chunks after it."""
    content = as_file(_decompressed(file, name, warn))
    return content.read(HEAD), chunks_of(content)


def text(head: bytes, rest: Iterable[bytes], name: str) -> Iterator[bytes]:
    """Return the chunks of a log, or raise BinaryFile. Only UTF-16 and UTF-32 need decoding."""
    chunks = itertools.chain(chunks_of(io.BytesIO(head)), rest)
    whole = head[: len(head) // 4 * 4]  # not half of a character
    wide = charset_normalizer.from_bytes(whole, cp_isolation=["utf_16", "utf_32"]).best()
    if wide and wide.bom:
        return (each.encode() for each in codecs.iterdecode(chunks, wide.encoding, "replace"))
    judged = _ZEROS_IN_TEXT.sub(b"", head).translate(None, _NOT_JUDGED)
    if charset_normalizer.is_binary(judged, threshold=0.5, cp_isolation=["ascii"]):
        raise BinaryFile(f"{name} is a binary file, not a log")
    return (chunk.replace(b"\0", b"") for chunk in chunks)


def of_text(words: str) -> Iterator[bytes]:
    for start in range(0, len(words), CHUNK):
        yield words[start : start + CHUNK].encode(errors="replace")


def decode(excerpt: bytes) -> str:
    """Decode a quotation for people to read."""
    found = charset_normalizer.from_bytes(excerpt, threshold=9, cp_isolation=["utf_8", "gb2312"])
    return excerpt.decode(getattr(found.best(), "encoding", "utf_8"), "replace").lstrip("\ufeff")
