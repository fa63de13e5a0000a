"""The fork server: a process that forks, kills and reaps workers, and never touches a driver."""

from __future__ import annotations

import contextlib
import importlib
import os
import selectors
import signal
import socket
from typing import NoReturn

from preflight.process import linux, serve, watchdog


def _preload(module: str) -> None:
    """Import a module once for all workers. If that fails, a worker tries again and reports it."""
    before = os.environ.get("OPENBLAS_NUM_THREADS")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # threads would not survive the fork
    with contextlib.suppress(Exception):
        importlib.import_module(module)
    if before is None:
        del os.environ["OPENBLAS_NUM_THREADS"]
    else:
        os.environ["OPENBLAS_NUM_THREADS"] = before


def _kill_group(pid: int) -> None:
    """Kill the whole process group, since vendor libraries start processes of their own."""
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


class ForkServer:
    """Each worker has a `life` socket.

    Shutting that socket down kills the worker, and its exit code comes back on it.
    """

    def __init__(self, service: str) -> None:
        self._service = service
        self._control = socket.socket(fileno=os.dup(0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._lives: dict[int, socket.socket] = {}
        self._wake, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        self._selector = selectors.PollSelector()
        self._selector.register(self._control, selectors.EVENT_READ)
        self._selector.register(self._wake, selectors.EVENT_READ)

    def run(self) -> NoReturn:
        while True:
            # Handle one event at a time, since it may close the socket of another event.
            key, _ = self._selector.select()[0]
            if key.fileobj is self._control:
                self._fork()
            elif key.fileobj is self._wake:
                self._wake.recv(4096)
                self._reap()
            else:
                self._selector.unregister(key.fileobj)
                _kill_group(key.data)

    def _fork(self) -> None:
        preload, descriptors, _, _ = socket.recv_fds(self._control, 256, 4)
        if not preload:
            os._exit(0)
        _preload(preload.decode())
        life = socket.socket(fileno=descriptors[0])
        server = os.getpid()
        try:
            pid = os.fork()
        except OSError as error:
            os.write(descriptors[-1], f"cannot fork: {error}".encode())
            life.close()
        else:
            if pid == 0:
                self._become_worker(server, life, *descriptors[1:])
            with contextlib.suppress(OSError):
                os.setpgid(pid, pid)  # in both processes, so that their order does not matter
            self._lives[pid] = life
            self._selector.register(life, selectors.EVENT_READ, pid)
        for descriptor in descriptors[1:]:
            os.close(descriptor)

    def _become_worker(
        self, server: int, life: socket.socket, requests: int, events: int, output: int
    ) -> NoReturn:
        try:
            os.setpgid(0, 0)
            linux.die_with(server)
            linux.name_process(linux.WORKER_NAME)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for held in (self._control, self._wake, self._waker, life, *self._lives.values()):
                held.close()
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.close(output)
            serve.serve(self._service, requests, events)
        finally:
            os._exit(1)

    def _reap(self) -> None:
        for pid in list(self._lives):
            reaped, status = os.waitpid(pid, os.WNOHANG)
            if reaped:
                _kill_group(pid)
                with self._lives.pop(pid) as life, contextlib.suppress(OSError):
                    with contextlib.suppress(KeyError):
                        self._selector.unregister(life)
                    life.send(str(os.waitstatus_to_exitcode(status)).encode())


def main(parent: int, service: str) -> NoReturn:
    linux.die_with(parent)
    linux.name_process("preflight-forks")  # so that `killall preflight` reaches only the supervisor
    linux.forbid_core_files()
    linux.reuse_freed_memory()
    watchdog.supervisor_pid = parent
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    _preload(service)
    ForkServer(service).run()
