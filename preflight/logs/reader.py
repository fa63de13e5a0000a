"""A log's bytes, however it was compressed or encoded, as chunks in which ASCII is ASCII."""

from __future__ import annotations

import bz2
import codecs
import functools
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from preflight.core.errors import UsageError

CHUNK = 128 * 1024
_SNIFF = 8192
_MAX_LAYERS = 3

_PACKED: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_ARCHIVES = {rb"PK\x03\x04": "zip", rb"\x28\xb5\x2f\xfd": "zstd", rb"(?s).{257}ustar[\0 ]": "tar"}
# Formats that may open with a long stretch of text or zeros.
_BINARY = re.compile(rb"\x7fELF|%PDF-|\x89PNG|\x93NUMPY|GGUF[\0-\x09]|SQLite format 3\0")
# UTF-32's little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROLS = bytes([*range(1, 7), *range(16, 27), *range(28, 32)])


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class _Rewound:
    """A stream, such as a pipe, with its first bytes put back."""

    def __init__(self, head: bytes, rest: Readable) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def read(self, size: int, /) -> bytes:
        return self._head.read(size) or self._rest.read(size)


class _Unpacked:
    """A killed job leaves its compressed log cut short, and the part before the cut counts."""

    def __init__(self, stream: io.BufferedIOBase, on_cut: Callable[[], None]) -> None:
        self._stream, self._on_cut, self._cut = stream, on_cut, False

    def read(self, size: int, /) -> bytes:
        data = bytearray()
        try:
            while not self._cut and len(data) < size:
                if not (more := self._stream.read1(size - len(data))):
                    break
                data += more
        except (EOFError, gzip.BadGzipFile):
            self._cut = True
            self._on_cut()
        return bytes(data)


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 5 and min(even, odd) < max(even, odd) / 8:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _is_binary(head: bytes) -> bool:
    # A log that was truncated while open has a long run of zeros, and is still a log.
    rest = re.sub(rb"\0{16,}", b"", head)
    odd = len(rest) - len(rest.translate(None, b"\0" + _CONTROLS))
    return bool(_BINARY.match(head)) or odd > 2 + len(rest) / 25


def _text(stream: Readable, name: str, warn: Callable[[str], None]) -> Iterator[bytes]:
    head = stream.read(_SNIFF)
    for _ in range(_MAX_LAYERS):
        for magic, unpack in _PACKED.items():
            if re.match(magic, head):
                on_cut = functools.partial(warn, f"{name} is cut short; reading what is there")
                stream = _Unpacked(unpack(_Rewound(head, stream)), on_cut)
                head = stream.read(_SNIFF)
                break
    for magic, kind in _ARCHIVES.items():
        if re.match(magic, head):
            raise UsageError(f"{name} is a {kind} archive; unpack it, and pass the logs in it")
    refusal = UsageError(f"{name} is a binary file, not a log")
    zeros = bool(head) and not head.strip(b"\0")
    while zeros and not (head := head.lstrip(b"\0")):
        if not (head := stream.read(CHUNK)):
            raise refusal
    chunks: Iterator[bytes] = iter(lambda: stream.read(CHUNK), b"")
    if encoding := _wide_encoding(head):
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        head = decoder.decode(head).encode()
        chunks = (decoder.decode(chunk).encode() for chunk in chunks)
    if _is_binary(head):
        raise refusal
    yield head.removeprefix(codecs.BOM_UTF8)
    yield from chunks


def of_stream(stream: Readable, name: str, warn: Callable[[str], None]) -> Iterator[bytes]:
    try:
        yield from _text(stream, name, warn)
    except (OSError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or f"it is damaged ({error})"
        raise UsageError(f"cannot read {name}: {reason}") from None


def of_file(path: str, warn: Callable[[str], None]) -> Iterator[bytes]:
    try:
        with open(path, "rb") as stream:
            yield from of_stream(stream, path, warn)
    except IsADirectoryError:
        raise UsageError(f"{path} is a folder; pass the logs in it") from None
    except OSError as error:
        raise UsageError(f"cannot read {path or repr(path)}: {error.strerror}") from None


def of_text(text: str) -> Iterator[bytes]:
    for start in range(0, len(text), CHUNK):
        yield text[start : start + CHUNK].encode(errors="replace")


def decode(excerpt: bytes) -> str:
    """For people to read. Either end may have been cut inside a character."""
    as_utf8 = excerpt.decode(errors="replace").strip("\ufffd")
    if "\ufffd" in as_utf8:
        as_gbk = excerpt.decode("gb18030", "replace").strip("\ufffd")
        # Stray bytes and Latin-1 make rare characters in GBK, which GB 2312 lacks.
        if as_gbk.encode("gb2312", "replace").count(b"?") == as_gbk.count("?"):
            return as_gbk
    return as_utf8
