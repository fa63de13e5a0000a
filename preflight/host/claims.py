"""Names that only one process can hold at a time, and that are released when it dies.

Each is a name in the abstract socket namespace, which needs no writable file and works across
users. Only processes in the same network namespace see those, so with a folder each is also a
locked file there.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import re
import socket
import time

from preflight.core.errors import UsageError
from preflight.host import procfs

_PREFIX = "preflight/"
NOTE = "note/"  # a name with this prefix carries a message for others, and can be listed
_LISTED = re.compile(f"(?m) @{_PREFIX}({NOTE}\\S+)$")
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_TRIES = 200


def _create_folder(folder: str, mode: int) -> None:
    """Create a folder and its missing parents, which every user can reach whatever the umask is."""
    parent = os.path.dirname(folder.rstrip("/"))
    if parent and not os.path.exists(parent):
        _create_folder(parent, 0o755)
    try:
        os.mkdir(folder)
    except FileExistsError:
        if not os.path.isdir(folder):
            raise
    else:
        os.chmod(folder, mode)


def prepare_folder(folder: str) -> None:
    """Create the folder, for every user, unless it exists. Refuse one that cannot be used."""
    try:
        if not os.path.isdir(folder):
            _create_folder(folder, 0o1777)
    except OSError as error:
        raise UsageError(f"cannot create {folder}: {error.strerror}", "--lock-dir") from None
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK, effective_ids=True):
        raise UsageError(f"this user cannot write in {folder}", "--lock-dir")


def _file_name(name: str) -> str:
    return (_PREFIX + name).replace("/", "+")


def _open_or_create(path: str) -> int:
    # Linux may refuse O_CREAT on another user's file in a shared folder, so try without it first.
    try:
        return os.open(path, _OPEN)
    except FileNotFoundError:
        descriptor = os.open(path, _OPEN | os.O_CREAT | os.O_EXCL, 0o444)
        os.fchmod(descriptor, 0o444)  # whatever the umask is
        return descriptor


def _lock_file(path: str, is_note: bool) -> int | None:
    """Return the locked descriptor, or None if another process holds the file."""
    for tries_left in reversed(range(_TRIES)):
        with contextlib.ExitStack() as unless_locked:
            try:
                descriptor = _open_or_create(path)
                unless_locked.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # Its last holder may have removed it between our open and our lock.
                if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                    unless_locked.pop_all()
                    return descriptor
            except BlockingIOError:
                if not is_note:  # a note has one owner, so its lock is only held by a reader
                    return None
            except (FileExistsError, FileNotFoundError, PermissionError):
                if not tries_left:
                    raise
        time.sleep(0.001)
    return None


def _is_held(path: str) -> bool:
    """Tell whether a note's writer is alive. If not, remove the note."""
    try:
        with open(os.open(path, _OPEN), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            os.unlink(path)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


class Claims:
    """The names that one owner holds."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._held: dict[str, list[int]] = {}

    def descriptors(self) -> list[int]:
        """A process that keeps copies of these keeps the names."""
        return [descriptor for each in self._held.values() for descriptor in each]

    def take(self, name: str) -> bool:
        """Return False if another owner holds the name. Raises OSError if it cannot tell."""
        if name in self._held:
            return True
        with socket.socket(socket.AF_UNIX) as claim:
            try:
                claim.bind(f"\0{_PREFIX}{name}")
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    return False
                if not self._folder:
                    raise
            files = []
            if self._folder:
                path = os.path.join(self._folder, _file_name(name))
                try:
                    descriptor = _lock_file(path, name.startswith(NOTE))
                except OSError as error:
                    message = f"cannot lock a file in {self._folder}: {error.strerror}"
                    raise UsageError(message, "--lock-dir") from None
                if descriptor is None:
                    return False
                files.append(descriptor)
            self._held[name] = [*files, claim.detach()]
        return True

    def release(self, *names: str) -> None:
        for name in names:
            if name not in self._held:
                continue
            if self._folder:
                with contextlib.suppress(OSError):
                    os.unlink(os.path.join(self._folder, _file_name(name)))
            for descriptor in self._held.pop(name):
                os.close(descriptor)

    def release_all(self) -> None:
        self.release(*reversed(self._held))

    def forget(self) -> None:
        """In a forked child, close the copies, and leave the names with the parent."""
        self._folder = None
        self.release_all()

    def notes(self) -> list[list[str]]:
        """Return the notes of all living owners, each split at its slashes."""
        names = set(_LISTED.findall(procfs.read("/proc/net/unix")))
        if self._folder:
            with contextlib.suppress(OSError):
                for file in os.listdir(self._folder):
                    if file.startswith(_file_name(NOTE)) and _is_held(f"{self._folder}/{file}"):
                        names.add(file.replace("+", "/").removeprefix(_PREFIX))
        return [name.split("/")[1:] for name in names]
