"""The supervisor's handle on one worker: requests under deadlines, and its end."""

from __future__ import annotations

import contextlib
import os
import select
import socket
import time
from typing import Any, Literal

from preflight.core.errors import InternalError
from preflight.process import ipc
from preflight.process.launcher import Launcher, socket_pair
from preflight.process.run_context import TICK, RunContext

CALL_DEADLINE = 12.0  # two in a row, which confirm a hang, fit in 30 s
SLOW_DEADLINE = 90.0  # a healthy cold start can take a minute
KILL_DEADLINE = 10.0  # a driver can need seconds to take a context down
_HURRIED_KILL_DEADLINE = 0.3  # once the run's own time is up
_OUTPUT_KEPT = 2000


class WorkerLost(Exception):
    """The worker gave no reply, and is of no more use."""

    def __init__(
        self, how: Literal["overran", "died", "stopped"], call: ipc.Call | None, waited: float
    ) -> None:
        super().__init__(how)
        self.how = how
        self.call = call
        self.waited = waited
        self.exit_code: int | None = None
        self.output = ""
        self.unkillable = False


class Worker:
    def __init__(self, launcher: Launcher, context: RunContext, label: str, preload: str) -> None:
        self.label = label
        self.alive = True
        self.open_devices = 0
        self._context = context
        self._received = bytearray()
        self._output = b""
        self._exit_code: int | None = None
        self._poll = select.poll()
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
            try:
                life, requests = (self._socket(ours, theirs) for _ in range(2))
                events, output = (self._pipe(ours, theirs) for _ in range(2))
                launcher.fork(preload, [life[1], requests[1], events[1], output[1]])
            except OSError as error:
                raise InternalError(f"cannot start a worker: {error}") from error
            self._held = ours.pop_all()
        self._life, self._requests = life[0], requests[0]
        self._events, self._chatter = events[0], output[0]
        for descriptor in (self._life.fileno(), self._events, self._chatter):
            self._poll.register(descriptor, select.POLLIN)

    @staticmethod
    def _socket(
        ours: contextlib.ExitStack, theirs: contextlib.ExitStack
    ) -> tuple[socket.socket, int]:
        near, far = socket_pair()
        return ours.enter_context(near), theirs.enter_context(far).fileno()

    @staticmethod
    def _pipe(ours: contextlib.ExitStack, theirs: contextlib.ExitStack) -> tuple[int, int]:
        near, far = os.pipe()
        ours.callback(os.close, near)
        theirs.callback(os.close, far)
        return near, far

    def call(self, method: str, *arguments: object) -> Any:
        """Run a method of the agent. Raises what it raised, or `WorkerLost`."""
        with contextlib.suppress(OSError):  # a dead worker shows in the wait below
            self._requests.sendall(ipc.pack((method, arguments)), socket.MSG_NOSIGNAL)
        try:
            reply = self._await_reply()
        except WorkerLost as lost:
            lost.unkillable = not self.close()
            lost.exit_code = self._exit_code
            lost.output = self._output.decode(errors="replace").strip()
            raise
        finally:
            self._context.waiting.pop(self.label, None)
        if reply.error:
            raise reply.error
        return reply.value

    def _await_reply(self) -> ipc.Reply:
        call: ipc.Call | None = None
        since = time.monotonic()
        while True:
            ready = dict(self._poll.poll(1000 * min(TICK, self._context.remaining())))
            if self._chatter in ready:
                self._output = (self._output + self._read(self._chatter))[-_OUTPUT_KEPT:]
            if self._events in ready:
                self._received += self._read(self._events)
                for message in ipc.unpack(self._received):
                    if isinstance(message, ipc.Reply):
                        return message
                    call, since = message, time.monotonic()
                self._context.waiting[self.label] = call.name if call else "checking"
            waited = time.monotonic() - since
            if self._life.fileno() in ready and self._events not in ready:
                raise WorkerLost("died", call, waited)
            if not self._context.remaining():
                raise WorkerLost("stopped", call, waited)
            deadline = CALL_DEADLINE if call and not call.slow else SLOW_DEADLINE
            deadline = call.deadline if call and call.deadline else deadline
            if waited > deadline:
                raise WorkerLost("overran", call, deadline)

    def _read(self, descriptor: int) -> bytes:
        chunk = os.read(descriptor, 1 << 16)
        if not chunk:
            self._poll.unregister(descriptor)
        return chunk

    def close(self) -> bool:
        """Kill the worker. Returns False if it outlived the whole deadline for that."""
        if not self.alive:
            return True
        self.alive = False
        with self._held, contextlib.suppress(OSError, ValueError):
            self._life.shutdown(socket.SHUT_WR)
            ended = select.poll()
            ended.register(self._life, select.POLLIN)
            since = time.monotonic()
            while not ended.poll(1000 * TICK):
                waited = time.monotonic() - since
                # Without persistence, the last process to end shuts each device down in turn.
                if waited > KILL_DEADLINE * max((1 + self.open_devices) / 2, 1):
                    return False
                if waited > _HURRIED_KILL_DEADLINE and not self._context.remaining():
                    return True
            self._exit_code = int(self._life.recv(16))
        return True
