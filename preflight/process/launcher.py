"""Starts the fork server that workers are forked from.

The fork server is exec'd, so it inherits no driver state from the caller, and it imports
NumPy once for all workers. This module stays light: the command starts the fork server first.
"""

from __future__ import annotations

import array
import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence

_BOOT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot.py")
_STARTED = "_PREFLIGHT_STARTING"  # a variable that boot.py removes


def socket_pair(kind: int = socket.SOCK_STREAM) -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair(socket.AF_UNIX, kind)
    for end in pair:
        end.setblocking(True)  # whatever the caller gave socket.setdefaulttimeout
    return pair


def _import_path() -> list[str]:
    """Return the caller's import path without the working directory, which is under test."""
    entries = [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)]
    try:
        here = os.getcwd()
    except OSError:
        return entries
    elsewhere = [entry for entry in entries if os.path.realpath(entry) != here]
    # Unless the dependencies were installed right there, as by `pip install --target .`.
    installed_here = len(elsewhere) < len(entries) and os.path.isdir(os.path.join(here, "numpy"))
    return [*elsewhere, here] if installed_here else elsewhere


def _why_no_interpreter() -> str | None:
    if getattr(sys, "frozen", False) or "__compiled__" in globals():  # the second is Nuitka's
        return "this is a frozen application, so sys.executable is not a Python interpreter"
    if _STARTED in os.environ:
        return "sys.executable started this application again, so it is not a Python interpreter"
    return None if sys.executable else "sys.executable does not name a Python interpreter"


class Launcher:
    """The fork server dies with the thread that made this, and its workers die with it."""

    def __init__(self, service: str, environment: Mapping[str, str] | None = None) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._failure: OSError | None = None
        self.refusal = _why_no_interpreter()
        if self.refusal:
            self._failure = OSError(self.refusal)
            return
        variables = {**os.environ, **(environment or {}), _STARTED: "1"}
        python_path = variables.pop("PYTHONPATH", "")
        # -S, since the fork server is given its import path and need not work it out again.
        command = [sys.executable, "-S", _BOOT, str(os.getpid()), service, python_path]
        try:
            self._control, theirs = socket_pair(socket.SOCK_SEQPACKET)
            with theirs:
                self._process = subprocess.Popen(
                    [*command, *_import_path()],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=variables,
                    start_new_session=True,
                )
        except OSError as error:
            self._failure = error

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def fork(self, preload: str, descriptors: Sequence[int]) -> None:
        """Ask for a worker on these descriptors. The fork server imports `preload` first."""
        if self._failure:
            raise self._failure
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))
        self._control.sendmsg([preload.encode()], [rights], socket.MSG_NOSIGNAL)

    def __enter__(self) -> Launcher:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._control.close()
            self._process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
