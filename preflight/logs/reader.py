"""A log's bytes, however it was compressed or encoded, as chunks in which ASCII is ASCII."""

from __future__ import annotations

import codecs
import gzip
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

from preflight.core.errors import UsageError

CHUNK = 128 * 1024
_SNIFF = 8192
_ARCHIVES = {rb"PK\x03\x04": "zip", rb"(?s).{257}ustar[\0 ]": "tar"}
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


def _decompressed(stream: IO[bytes], name: str, warn: Callable[[str], None]) -> Iterator[bytes]:
    """Yield chunks. A killed job leaves its compressed log cut short, and what is there counts."""
    from xopen import xopen

    chunk = b""
    try:
        unpacked: Any = xopen(stream, "rb", threads=0)
        while more := unpacked.read1(CHUNK):
            if len(chunk := chunk + more) >= _SNIFF:
                yield chunk
                chunk = b""
    except (EOFError, gzip.BadGzipFile):
        warn(f"{name} is cut short or damaged; reading what is there")
    yield chunk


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


def _text(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    head = next(chunks)
    for magic, kind in _ARCHIVES.items():
        if re.match(magic, head):
            raise UsageError(f"{name} is a {kind} archive; unpack it, and pass the logs in it")
    refusal = UsageError(f"{name} is a binary file, not a log")
    zeros = bool(head) and not head.strip(b"\0")
    while zeros and not (head := head.lstrip(b"\0")):
        if not (head := next(chunks, b"")):
            raise refusal
    if encoding := _wide_encoding(head[:_SNIFF]):
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        head = decoder.decode(head).encode()
        chunks = (decoder.decode(chunk).encode() for chunk in chunks)
    if _is_binary(head[:_SNIFF]):
        raise refusal
    yield head.removeprefix(codecs.BOM_UTF8)
    yield from chunks


def of_stream(stream: IO[bytes], name: str, warn: Callable[[str], None]) -> Iterator[bytes]:
    try:
        yield from _text(_decompressed(stream, name, warn), name)
    except UsageError:
        raise
    except Exception as error:  # each decompressor has an exception class of its own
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
