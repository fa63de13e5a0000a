"""Finds the configuration files, decides whether each can be trusted, and reads its bytes."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple

from preflight.core import text
from preflight.core.errors import UsageError
from preflight.process import side_thread

SITE_FILE, PROJECT_FILE = "/etc/preflight.toml", "pyproject.toml"
MAX_BYTES, _MAX_PROJECT_BYTES = 64 << 10, 4 << 20
READ_SECONDS = 20.0  # an automounter needs seconds for a first use
_PROJECT_TABLE = re.compile(rb"tool\W{1,20}preflight\b|\[\W{0,20}tool\W{0,20}\]")

# `named` is the file in --config, and `inline` is the text of one --setting.
Kind = Literal["site", "user", "project", "named", "inline"]


class File(NamedTuple):
    kind: Kind
    path: str
    content: bytes


def _absolute(path: str) -> str:
    with contextlib.suppress(OSError):  # the working directory may have been deleted
        return os.path.abspath(path)
    return path


def _user_file() -> str:
    folder = os.environ.get("XDG_CONFIG_HOME", "")
    if not os.path.isabs(folder):  # the XDG specification says to ignore a relative one
        folder = os.path.expanduser("~/.config")
    return os.path.join(folder, "preflight.toml")


def _read(path: str, max_bytes: int, flags: int = 0) -> tuple[bytes, os.stat_result]:
    """Return at most one byte more than `max_bytes`."""
    with open(path, "rb", opener=lambda name, usual: os.open(name, usual | flags)) as file:
        return file.read(max_bytes + 1) or b"", os.fstat(file.fileno())


def _read_whole(path: str, flags: int = 0) -> tuple[bytes, os.stat_result]:
    try:
        content, status = _read(path, MAX_BYTES, flags)
    except OSError as error:
        raise UsageError(f"{path}: it cannot be read: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise UsageError(f"{path}: it is over the limit of {text.size(MAX_BYTES)}")
    return content, status


def _standard(kind: Kind, path: str) -> File | None:
    """Read the site's file or the user's. Its scripts would run with our rights."""
    if not (os.path.isabs(path) and os.path.lexists(path)):
        return None
    content, status = _read_whole(path, os.O_NONBLOCK)
    others_write = status.st_mode & (stat.S_IWOTH | (stat.S_IWGRP if status.st_gid else 0))
    if os.geteuid() == 0 and (status.st_uid or others_write):
        why = "root does not own it" if status.st_uid else "other users can write it"
        fix = "correct that with chown and chmod, or pass --no-config"
        raise UsageError(f"{path}: root does not use this file, since {why}; {fix}")
    return File(kind, path, content)


def _project() -> File | None:
    """Read pyproject.toml. It is no concern of ours unless it seems to have our table."""
    try:
        if not os.path.isfile(PROJECT_FILE):
            return None
        content, _ = _read(PROJECT_FILE, _MAX_PROJECT_BYTES, os.O_NONBLOCK)
    except OSError:
        return None
    if b"preflight" not in content or not _PROJECT_TABLE.search(content):
        return None
    path = _absolute(PROJECT_FILE)
    if len(content) > _MAX_PROJECT_BYTES:
        raise UsageError(f"{path}: it is over the limit of {text.size(_MAX_PROJECT_BYTES)}")
    return File("project", path, content)


def _in_time(read: Callable[[], File | None]) -> File | None:
    return side_thread.run(read, lambda: READ_SECONDS)


def _readers(with_project: bool) -> Iterator[tuple[str, Callable[[], File | None]]]:
    yield SITE_FILE, partial(_standard, "site", SITE_FILE)
    yield _user_file(), partial(_standard, "user", _user_file())
    if with_project:
        yield PROJECT_FILE, _project


def standard_files(with_project: bool) -> tuple[list[File], str | None]:
    """Return the files that exist, the weakest first, and the path of one that did not answer."""
    found: list[File | None] = []
    for path, read in _readers(with_project):
        try:
            found.append(_in_time(read))
        except side_thread.Overdue:
            return list(filter(None, found)), path
    return list(filter(None, found)), None


def named_file(path: str) -> File:
    """Read the file in `--config`. It is trusted, since the user chose it. It may be a pipe."""
    try:
        content, _ = side_thread.run(lambda: _read_whole(path), lambda: READ_SECONDS)
    except side_thread.Overdue:
        raise UsageError(
            f"{path}: its file system did not respond within {text.duration(READ_SECONDS)}"
        ) from None
    except UsageError as error:
        raise UsageError(str(error), "--config") from None
    return File("named", _absolute(path), content)
