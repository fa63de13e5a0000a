"""Finds the logs in what the user named: a file, a folder, or an archive that is read in place."""

from __future__ import annotations

import io
import itertools
import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, Optional

from preflight.core import text
from preflight.core.errors import UsageError
from preflight.host import file_tree
from preflight.logs import reader
from preflight.logs.reader import Warn

MAX_FILES = 50_000  # in one folder or archive, logs or not
MAX_UNPACKED_BYTES = 32 << 30  # of one archive
# Source code quotes error messages too, so the files of a folder are chosen by their names.
_LOG_NAME = re.compile(
    r"(?i)(?:^|[._-])(?:logs?|out|err|txt|std(?:out|err)|output|[oe]\d+|er|ou|jsonl|trace|dmesg"
    r"|messages|syslog|console\w*|workerlog|screenlog|typescript|(?:rank|worker|node)[._-]?\d+"
    r"|log\.(?:[a-z-]+\d+|INFO|WARNING|ERROR|FATAL))(?:[._-][\d._-]+)?(?:\.(?:gz|bz2|xz|zst))?$"
)
_HIDDEN = re.compile(r"/\.[^./]|^\.[^/]*$|__MACOSX/")  # but not an archive's own top folder
_GITHUB_JOB = re.compile(r"-?\d+_([^/]+)\.txt")
_GITHUB_STEP = re.compile(r"([^/]+)/(?:\d+_[^/]+|system)\.txt")

Log = tuple[str, Iterable[bytes]]  # its name, and its chunks
# Its name in the folder, and how to open it. None means that it must not be opened.
_Member = tuple[str, Optional[Callable[[], IO[bytes]]]]


def _too_many(name: str) -> UsageError:
    return UsageError(f"{name} has more than {MAX_FILES:,} files, which is the limit")


def _too_large(name: str) -> UsageError:
    return UsageError(f"{name} holds more than {text.size(MAX_UNPACKED_BYTES)}, which is the limit")


def _is_log(inner: str) -> bool:
    return not _HIDDEN.search(inner) and bool(_LOG_NAME.search(inner.rpartition("/")[2][-255:]))


def _logs_among(members: Iterable[_Member], name: str, warn: Warn) -> Iterator[Log]:
    """Yield the members that are logs, and say which were left out."""
    left_out, has_log = [], False
    for inner, open_it in members:
        if open_it is None or not _is_log(inner):
            left_out.append(inner)
            continue
        path = f"{name.rstrip('/')}/{inner.removeprefix('./')}"
        try:
            with open_it() as file:
                yield path, reader.decompressed(file, path, warn)
            has_log = True
        except (OSError, RuntimeError, UsageError) as error:  # zipfile's, for a password
            reason = getattr(error, "strerror", None) or error
            warn(str(error) if isinstance(error, UsageError) else f"cannot read {path}: {reason}")
    if not has_log:
        raise UsageError(f"{name} has no log in it that can be read, such as a .log or .out file")
    if left_out:
        some = text.truncated_list([text.clip(inner, 60) for inner in left_out])
        warn(f"these files in {name} were ignored, since they do not look like logs: {some}")


def _within_limit(logs: Iterator[Log], name: str) -> Iterator[Log]:
    """Count what is really unpacked, since a member may be compressed once more."""
    total = 0

    def counted(chunks: Iterable[bytes]) -> Iterator[bytes]:
        nonlocal total
        for chunk in chunks:
            if (total := total + len(chunk)) > MAX_UNPACKED_BYTES:
                raise _too_large(name)
            yield chunk

    return ((path, counted(chunks)) for path, chunks in logs)


def _in_folder(top: str, warn: Warn) -> list[_Member]:
    def complain(error: OSError) -> None:
        warn(f"cannot read {error.filename}: {error.strerror}")

    found: list[_Member] = []
    # Links are not followed, since a job's folder often has one to a large data set.
    for path, is_file in file_tree.walk(top, complain, follow_links=False):
        opener = partial(io.FileIO, path) if is_file else None
        found.append((os.path.relpath(path, top), opener))
        if len(found) > MAX_FILES:
            raise _too_many(top)
    return found


def _in_zip(file: IO[bytes], name: str) -> list[_Member]:
    archive = zipfile.ZipFile(file)
    files = [each for each in archive.infolist() if not each.filename.endswith("/")]
    if len(files) > MAX_FILES:
        raise _too_many(name)
    if sum(each.file_size for each in files if _is_log(each.filename)) > MAX_UNPACKED_BYTES:
        raise _too_large(name)
    # GitHub gives each job's whole log, and the same lines again in a folder of its steps.
    jobs = {job[1] for each in files if (job := _GITHUB_JOB.fullmatch(each.filename))}
    steps = ((each, _GITHUB_STEP.fullmatch(each.filename)) for each in files)
    kept = (each for each, step in steps if not (step and step[1] in jobs))
    found: list[_Member] = [(each.filename, partial(archive.open, each)) for each in kept]
    return found


def _in_tar(chunks: Iterable[bytes], name: str, warn: Warn) -> Iterator[_Member]:
    try:
        with tarfile.open(fileobj=reader.as_file(chunks), mode="r|") as archive:
            for count, each in enumerate(archive):
                if count >= MAX_FILES:
                    raise _too_many(name)
                if each.offset_data + each.size > MAX_UNPACKED_BYTES:
                    raise _too_large(name)
                if each.isfile():
                    yield each.name, partial(_tar_member, archive, each)
    except tarfile.TarError:
        warn(f"{name} is truncated, so its ending is unknown")


def _tar_member(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    def chunks(file: IO[bytes]) -> Iterator[bytes]:
        try:
            yield from iter(lambda: file.read(tarfile.RECORDSIZE), b"")
        except tarfile.TarError:
            yield reader.TRUNCATED  # `_in_tar` says so when it looks for the next member

    file = archive.extractfile(member)
    return reader.as_file(chunks(file) if file else ())


def _is_tar(head: bytes) -> bool:
    try:
        return bool(tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace"))
    except tarfile.HeaderError:
        return False


def _is_zip(file: IO[bytes]) -> bool:
    position, answer = file.tell(), zipfile.is_zipfile(file)
    file.seek(position)
    return answer


def of_stream(file: IO[bytes], name: str, warn: Warn) -> Iterator[Log]:
    """Yield one log, or those of an archive. Each has to be read before the next is asked for."""
    rest = reader.decompressed(file, name, warn)
    chunks = itertools.chain([head := next(rest, b"")], rest)
    try:
        if _is_tar(head):
            members = _in_tar(chunks, name, warn)
            yield from _within_limit(_logs_among(members, name, warn), name)
        elif file.seekable() and _is_zip(file):
            yield from _within_limit(_logs_among(_in_zip(file, name), name, warn), name)
        elif head.startswith(b"PK\3\4"):
            raise UsageError(f"{name} is a zip that is truncated, or that came through a pipe")
        elif not head:
            warn(f"{name} is empty")
        else:
            yield name, chunks
    except zipfile.BadZipFile as error:
        raise UsageError(f"cannot read {name}: it is damaged ({error})") from None


def of_path(path: str, warn: Warn) -> Iterator[Log]:
    if os.path.isdir(path):
        yield from _logs_among(_in_folder(path, warn), path, warn)
        return
    try:
        with open(path, "rb") as file:
            yield from of_stream(file, path, warn)
    except OSError as error:
        raise UsageError(f"cannot read {path or repr(path)}: {error.strerror}") from None


def of_nameless(
    file: IO[bytes], what: str, warn: Warn
) -> Iterator[tuple[str | None, Iterable[bytes]]]:
    """Read a stream that messages call `what`. Only the members of an archive have names."""
    for name, chunks in of_stream(file, what, warn):
        yield name.removeprefix(what).lstrip("/") or None, chunks
