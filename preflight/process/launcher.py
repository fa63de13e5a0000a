"""Starts the fork server that workers are forked from. It imports NumPy once for all of them."""

from __future__ import annotations

import array
import contextlib
import os
import signal
import socket
import sys
import time
from collections.abc import Mapping, Sequence

_BOOT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot.py")
_END_SECONDS = 1.0
_STARTED = "_PREFLIGHT_STARTING"  # a variable that boot.py removes


def socket_pair(kind: int = socket.SOCK_STREAM) -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair(socket.AF_UNIX, kind)
    for end in pair:
        end.setblocking(True)  # the caller may have used socket.setdefaulttimeout
    return pair


def import_path() -> list[str]:
    """Return the caller's import path without the working directory, which is under test."""
    entries = [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)]
    try:
        here = os.getcwd()
    except OSError:
        return entries
    elsewhere = [entry for entry in entries if os.path.realpath(entry) != here]
    # Keep it if the dependencies were installed there, as by `pip install --target .`.
    installed_here = len(elsewhere) < len(entries) and os.path.isdir(os.path.join(here, "numpy"))
    return [*elsewhere, here] if installed_here else elsewhere


def why_not_from_a_zip() -> str | None:
    if type(getattr(__spec__, "loader", None)).__name__ != "zipimporter":
        return None
    return "preflight cannot load its native libraries from a zip; for one file, build it with pex"


def _why_no_interpreter() -> str | None:
    if zipped := why_not_from_a_zip():
        return zipped
    if getattr(sys, "frozen", False) or "__compiled__" in globals():  # the second is Nuitka's
        return "this is a frozen application, so sys.executable is not a Python interpreter"
    if _STARTED in os.environ:
        return "sys.executable started this application again, so it is not a Python interpreter"
    return None if sys.executable else "sys.executable does not name a Python interpreter"


class Launcher:
    """The fork server dies with the thread that created this object, and its workers die too.

    It is a new program, so it inherits no driver state from the caller.
    """

    def __init__(self, service: str, environment: Mapping[str, str] | None = None) -> None:
        self.pid: int | None = None
        self._failure: OSError | None = None
        self.refusal = _why_no_interpreter()
        if self.refusal:
            self._failure = OSError(self.refusal)
            return
        try:
            self._control, theirs = socket_pair(socket.SOCK_SEQPACKET)
            with theirs:
                self.pid = self._start(service, environment or {}, theirs)
        except OSError as error:
            self._failure = error

    def _start(self, service: str, environment: Mapping[str, str], control: socket.socket) -> int:
        import subprocess

        variables = {**os.environ, **environment, _STARTED: "1"}
        python_path = variables.pop("PYTHONPATH", "")
        # -S, since the fork server is given its import path and does not need the site module.
        command = [sys.executable, "-S", _BOOT, str(os.getpid()), service, python_path]
        self._process = subprocess.Popen(
            [*command, *import_path()],
            stdin=control.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=variables,
            start_new_session=True,
        )
        return self._process.pid

    def _has_ended(self, pid: int) -> bool:
        return self._process.poll() is not None

    def fork(self, preload: str, descriptors: Sequence[int]) -> None:
        """Ask for a worker on these descriptors. The fork server imports `preload` first."""
        if self._failure:
            raise self._failure
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))
        self._control.sendmsg([preload.encode()], [rights], socket.MSG_NOSIGNAL)

    def preload(self, module: str) -> None:
        """Ask the fork server to import a module that workers will probably need."""
        with contextlib.suppress(OSError):  # the first request for a worker reports the failure
            self.fork(module, ())

    def __enter__(self) -> Launcher:
        return self

    def __exit__(self, *_: object) -> None:
        if self.pid is None:
            return
        self._control.close()
        end = time.monotonic() + _END_SECONDS
        while not self._has_ended(self.pid) and time.monotonic() < end:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            time.sleep(0.001)
