"""Runs the user's command as if the shell had started it, while some descriptors stay open."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

from preflight.process import linux, threads
from preflight.process.run_context import TICK

_STOPS = {signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP}
_FORWARDED = {*_STOPS, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
_WATCHED = {*_FORWARDED, signal.SIGCHLD}
_FROM_THE_KEYBOARD = {signal.SIGINT, signal.SIGQUIT}
_SI_KERNEL = 0x80

# Is given the command's pid. Its context lasts from this process's death until the command's end.
IfOrphaned = Callable[[int], contextlib.AbstractContextManager[None]]


class Outcome(NamedTuple):
    """How the command ended."""

    exit_code: int  # negative for a signal
    was_stopped: bool  # by a signal that asks a job to stop


def _keep(pipe: int, descriptors: Sequence[int], if_orphaned: IfOrphaned) -> NoReturn:
    """Hold the descriptors. If the parent dies first, hold them until the command has ended."""
    try:
        os.setsid()
        linux.name_process("preflight-lock")
        kept = [-1, *sorted([pipe, *descriptors]), os.sysconf("SC_OPEN_MAX")]
        for low, high in zip(kept, kept[1:]):
            if low + 1 < high:
                os.closerange(low + 1, high)
        with open(pipe, "rb") as file:
            pid = int(file.read().split()[-1])  # this returns only when the parent is gone
        with if_orphaned(pid):
            while threads.is_alive(pid):
                time.sleep(TICK)
    finally:
        os._exit(0)


@contextlib.contextmanager
def _keeper(descriptors: Sequence[int], if_orphaned: IfOrphaned) -> Iterator[int]:
    """Start a process that holds the descriptors. Yields the pipe for the command's pid.

    The command cannot hold them itself: it may close them, or pass them to a daemon that stays.
    """
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        _keep(reader, descriptors, if_orphaned)
    try:
        yield writer
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        os.close(reader)
        os.close(writer)


def _wait(command: subprocess.Popen[Any]) -> Outcome:
    was_stopped = False
    while command.poll() is None:
        event = signal.sigwaitinfo(_WATCHED)
        was_stopped = was_stopped or event.si_signo in _STOPS
        # The terminal sends Ctrl-C to the command too, which must not get it twice.
        has_it = event.si_signo in _FROM_THE_KEYBOARD and event.si_code == _SI_KERNEL
        if event.si_signo in _FORWARDED and not has_it:
            with contextlib.suppress(PermissionError):  # it has changed its user, as sudo does
                command.send_signal(event.si_signo)
    while event_after := signal.sigtimedwait(_WATCHED, 0):
        was_stopped = was_stopped or event_after.si_signo in _STOPS
    return Outcome(command.returncode, was_stopped)


def _inherited_environment() -> dict[str, str]:
    """Return the environment without the LC_CTYPE that Python sets in the C locale (PEP 538)."""
    environment = dict(os.environ)
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        entries = os.fsdecode(file.read()).split("\0")
        environment.pop("LC_CTYPE", None)
        for name, _, value in (entry.partition("=") for entry in entries):
            if name == "LC_CTYPE":
                environment[name] = value
    return environment


def run(
    words: Sequence[str],
    variables: Mapping[str, str],
    keep_open: Sequence[int],
    if_orphaned: IfOrphaned,
) -> Outcome:
    """Run a command to its end, from the only thread. Raises OSError if it cannot start."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    try:
        for number in _WATCHED:
            if number == signal.SIGCHLD or signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        with _keeper(keep_open, if_orphaned) as pipe:

            def prepare() -> None:
                os.write(pipe, f"{os.getpid()} ".encode())
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

            environment = {**_inherited_environment(), **variables}
            # Our own descriptors close by themselves, and inherited ones are meant for the command.
            start = partial(subprocess.Popen, env=environment, close_fds=False, preexec_fn=prepare)
            try:
                command = start(words)
            except OSError as error:
                if error.errno != errno.ENOEXEC:
                    raise
                command = start(["/bin/sh", "-c", 'exec "$@"', "sh", *words])  # a script with no #!
            return _wait(command)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
