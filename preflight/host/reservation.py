"""One job's claim on devices, and its place in the queue for them.

A job takes all that it needs or nothing, and holds nothing while it waits, so jobs cannot block
each other for ever. A waiting job posts a ticket. Later jobs do not take the devices in it.
"""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from preflight.core.errors import UsageError
from preflight.host import device_lock
from preflight.host.claims import NOTE, Claims
from preflight.host.device_lock import Holder, Reservations, digest

_TURN = "turn"
_TURN_TRIES, _TURN_PAUSE = 400, 0.005
# A ticket has to be renewed, so that a waiting job that is suspended does not stop the queue.
_TICKET_SECONDS, _RENEW_SECONDS = 10, 3

LockNames = tuple[str, ...]  # of one device. A job holds all of them, and queues for the first.


class Availability(NamedTuple):
    """The devices that a job may take now, and why it may not take each of the others."""

    free: dict[LockNames, list[str]]  # the locks to take
    reasons: dict[LockNames, str]


def _set_aside(notes: list[list[str]], held: Collection[str], before: int) -> set[str]:
    """Return the digests of the locks that jobs which came earlier are waiting for."""
    tickets: dict[tuple[int, int], dict[str, str]] = defaultdict(dict)
    for note in notes:
        if note[0] != "wait":
            continue
        with contextlib.suppress(ValueError):
            arrived, expires, count = map(int, note[1:4])
            lock, state = note[4:]
            if arrived < before and time.time() < expires:
                tickets[arrived, count][lock] = state
    aside: set[str] = set()
    for (_, count), wanted in sorted(tickets.items()):
        free = [k for k in sorted(wanted) if wanted[k] == "idle" and k not in {*held, *aside}]
        aside.update(free[:count] if len(free) >= count else wanted)
    return aside


class Reservation:
    """Closing it, or the death of its holders, frees its devices."""

    def __init__(self, folder: str | None, command: str) -> None:
        self.claims = Claims(folder)
        self._holder = Holder.this_process(command)
        self._outer = device_lock.inherited_tokens()
        self.token = self._holder.token
        self.tokens = self._outer | {self.token}
        self._locks: dict[LockNames, list[str]] = {}
        self._ticket: list[str] = []
        self._arrived = time.time_ns()

    def environment(self) -> dict[str, str]:
        """Return the variable that lets a preflight inside the job use the reserved devices."""
        return {device_lock.VARIABLE: " ".join(sorted(self.tokens))}

    def available(self, devices: Sequence[LockNames]) -> Availability:
        notes = self.claims.notes()
        now = Reservations(notes, self._outer)
        aside, found = _set_aside(notes, now.held, self._arrived), Availability({}, {})
        for device in devices:
            if device in self._locks:
                continue
            locks = [now.lock_of(name) for name in device]
            if holder := next(filter(None, map(now.holder_of, device)), None):
                found.reasons[device] = f"reserved by {holder}"
            elif aside.intersection(map(digest, locks)):
                found.reasons[device] = "kept for a job that has waited longer"
            else:
                found.free[device] = locks
        return found

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Let one job at a time reserve devices, so that two jobs do not each get half."""
        for _ in range(_TURN_TRIES):
            if self.claims.take(_TURN):
                break
            time.sleep(_TURN_PAUSE)
        try:
            yield
        finally:
            self.claims.release(_TURN)

    def _take_all(self, locks: list[str]) -> bool:
        if all(map(self.claims.take, locks)):
            return True
        self.claims.release(*locks)
        return False

    def take(self, devices: Sequence[LockNames], count: int) -> list[LockNames]:
        """Reserve the first `count` of these devices that are free, or none."""
        with self._turn():
            free, taken = self.available(devices).free, list[LockNames]()
            if len(free) < count:
                return []
            for device, locks in free.items():
                if len(taken) < count and self._take_all(locks):
                    taken.append(device)
                    self._locks[device] = locks
            if len(taken) < count:
                self.release(taken)
                return []
            for lock in (lock for device in taken for lock in free[device]):
                self.claims.take(self._holder.note(lock))
            self._post([])
        return taken

    def release(self, devices: Collection[LockNames]) -> None:
        for device in devices:
            for lock in self._locks.pop(device, []):
                self.claims.release(self._holder.note(lock), lock)

    def wait_for(
        self, devices: Sequence[LockNames], count: int, busy: Collection[LockNames]
    ) -> None:
        """Queue for `count` of these devices, and give back any that are held.

        `busy` are those that some process uses without a reservation.
        """
        now = Reservations(self.claims.notes(), self._outer)
        expires = int(time.time()) // _RENEW_SECONDS * _RENEW_SECONDS + _TICKET_SECONDS
        head, ticket = f"{NOTE}wait/{self._arrived}/{expires}/{count}", []
        for device in devices:
            state = "busy" if device in busy else "idle"
            ticket.append(f"{head}/{digest(now.lock_of(device[0]))}/{state}")
        self._post(ticket)
        self.release(list(self._locks))

    def _post(self, ticket: list[str]) -> None:
        for note in ticket:
            self.claims.take(note)
        self.claims.release(*set(self._ticket) - set(ticket))
        self._ticket = ticket

    @contextlib.contextmanager
    def held_for(self, pid: int) -> Iterator[None]:
        """Name another process as the holder, and close the reservation at the end."""
        successor = self._holder._replace(pid=str(pid))
        with contextlib.suppress(OSError, UsageError):  # the locks count, even with the old name
            for lock in (lock for locks in self._locks.values() for lock in locks):
                if self.claims.take(successor.note(lock)):
                    self.claims.release(self._holder.note(lock))
        with contextlib.closing(self):
            yield

    def close(self) -> None:
        self.claims.release_all()
