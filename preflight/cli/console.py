"""Standard output and standard error, either of which may be closed, full or ASCII."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import TextIO

from preflight.core import text


class OutputError(Exception):
    """Something that was asked for could not be written. The message is one line."""


def _write(stream: TextIO | None, words: str) -> None:
    if stream is None:
        raise OSError(0, "it is closed")
    # Bypass Python's buffer, which would fail again at exit and print a traceback.
    data = words.encode(stream.encoding, "backslashreplace")
    while data:
        data = data[os.write(stream.fileno(), data) :]


def out(words: str) -> None:
    try:
        _write(sys.stdout, words)
    except OSError as error:
        raise OutputError(f"cannot write to standard output: {error.strerror}") from None


def try_out(words: str) -> None:
    with contextlib.suppress(OutputError):
        out(words)


def err(words: str) -> None:
    with contextlib.suppress(OSError):
        _write(sys.stderr, words)


def complain(message: str) -> None:
    err(f"preflight: {text.escape_ci_commands(message)}\n")


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def wants_colour(stream: TextIO | None) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return is_terminal(stream) or os.environ.get("FORCE_COLOR", "") not in ("", "0")
