"""Writes a report so that a reader sees the old file or the new one, never part of either."""

from __future__ import annotations

import contextlib
import os
import stat


def is_stream(path: str) -> bool:
    """Tell whether the path is a pipe or a device like /dev/stderr, which cannot be replaced."""
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return False
    is_descriptor = path.startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return is_descriptor or not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def is_database(path: str) -> bool:
    """Tell whether the path is an SQLite file, as a history is."""
    if is_stream(path):
        return False
    try:
        with open(path, "rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    except OSError:
        return False


def _overwrite(path: str, content: bytes, flags: int) -> None:
    # Non-blocking only while opening, so that a pipe with no reader is an error, not a hang.
    with open(os.open(path, os.O_WRONLY | os.O_NONBLOCK | flags, 0o666), "wb") as file:
        os.set_blocking(file.fileno(), True)
        file.write(content)


def _copy_access(path: str, descriptor: int) -> None:
    """Give the new file the old one's group, owner and mode, so that its readers keep it."""
    with contextlib.suppress(OSError):
        old = os.stat(path)
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):  # only root may give a file away
                os.fchown(descriptor, owner, group)
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


def _replace(path: str, content: bytes) -> None:
    folder, name = os.path.split(path)
    os.makedirs(folder, exist_ok=True)
    # Not mkstemp, whose file only its owner can read: a new report has to follow the umask.
    scratch = os.path.join(folder, f".{name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        with open(scratch, "xb") as file:
            file.write(content)
            _copy_access(path, file.fileno())
        os.replace(scratch, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(scratch)


def append(path: str, words: str) -> None:
    _overwrite(path, f"\n{words}".encode(errors="backslashreplace"), os.O_APPEND | os.O_CREAT)


def write(path: str, words: str | bytes) -> None:
    """Replace a file atomically if possible. Append if the path is a stream."""
    content = words.encode(errors="backslashreplace") if isinstance(words, str) else words
    if is_stream(path):
        _overwrite(path, content, os.O_APPEND)
        return
    path = os.path.realpath(path)  # replace a symlink's target, not the symlink
    try:
        _replace(path, content)
    except OSError:
        if not os.path.isfile(path):
            raise
        # A file mounted into a container cannot be replaced. On a full disk this fails too,
        # but it still removes the older report.
        _overwrite(path, content, os.O_TRUNC)
