"""One job's claim on devices, and its place in the queue for them.

A job takes all that it needs or nothing, and holds nothing while it waits, so jobs cannot block
each other for ever. A waiting job posts a ticket, and later jobs leave it what it needs.
"""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from preflight.host import device_lock
from preflight.host.claims import NOTE, Claims
from preflight.host.device_lock import Holder, Reservations, digest

_TURN = "turn"
_TURN_TRIES, _TURN_PAUSE = 400, 0.005
# A ticket has to be renewed, so that a waiting job that is suspended does not stop the queue.
_TICKET_SECONDS, _RENEW_SECONDS = 10, 3


class Availability(NamedTuple):
    """The devices that a job may take now, and why it may not take each of the others."""

    free: dict[str, str]  # the lock's name, by the device's key
    reasons: dict[str, str]


def _set_aside(notes: list[list[str]], held: Collection[str], before: int) -> set[str]:
    """Return the digests of the locks that jobs which came earlier are waiting for."""
    tickets: dict[tuple[int, int], dict[str, str]] = defaultdict(dict)
    for note in (note for note in notes if note[0] == "wait"):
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
    """Devices are named by their keys. Closing it, or the death of its holders, frees them."""

    def __init__(self, folder: str | None, command: str) -> None:
        self.claims = Claims(folder)
        self._holder = Holder.this_process(command)
        self._outer = device_lock.inherited_tokens()
        self.token = self._holder.token
        self.tokens = self._outer | {self.token}
        self._locks: dict[str, str] = {}
        self._ticket: list[str] = []
        self._arrived = time.time_ns()

    def environment(self) -> dict[str, str]:
        """The variable by which a preflight inside the job knows that the devices are its own."""
        return {device_lock.VARIABLE: " ".join(sorted(self.tokens))}

    def available(self, keys: Sequence[str]) -> Availability:
        notes = self.claims.notes()
        now = Reservations(notes, self._outer)
        aside, found = _set_aside(notes, now.held, self._arrived), Availability({}, {})
        for key in (key for key in keys if key not in self._locks):
            if holder := now.holder_of(key):
                found.reasons[key] = f"reserved by {holder}"
            elif digest(now.lock_of(key)) in aside:
                found.reasons[key] = "kept for a job that has waited longer"
            else:
                found.free[key] = now.lock_of(key)
        return found

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Keep two jobs from each getting half. The devices' own locks are enough for safety."""
        for _ in range(_TURN_TRIES):
            if self.claims.take(_TURN):
                break
            time.sleep(_TURN_PAUSE)
        try:
            yield
        finally:
            self.claims.release(_TURN)

    def take(self, keys: Sequence[str], count: int) -> list[str]:
        """Reserve the first `count` of these devices that are free, or none."""
        with self._turn():
            free, taken = self.available(keys).free, dict[str, str]()
            for key, lock in free.items() if len(free) >= count else ():
                if len(taken) < count and self.claims.take(lock):
                    taken[key] = lock
            if len(taken) < count:
                self.claims.release(*taken.values())
                return []
            for lock in taken.values():
                self.claims.take(self._holder.note(lock))
            self._locks.update(taken)
            self._post([])
        return list(taken)

    def release(self, keys: Collection[str]) -> None:
        for lock in [self._locks.pop(key) for key in keys if key in self._locks]:
            self.claims.release(self._holder.note(lock), lock)

    def wait_for(self, keys: Sequence[str], count: int, busy: Collection[str]) -> None:
        """Queue for `count` of these devices, and give back any that are held.

        `busy` are those that some process uses without a reservation.
        """
        now = Reservations(self.claims.notes(), self._outer)
        expires = int(time.time()) // _RENEW_SECONDS * _RENEW_SECONDS + _TICKET_SECONDS
        head = f"{NOTE}wait/{self._arrived}/{expires}/{count}"
        self._post(
            [f"{head}/{digest(now.lock_of(k))}/{'busy' if k in busy else 'idle'}" for k in keys]
        )
        self.release(list(self._locks))

    def _post(self, ticket: list[str]) -> None:
        for note in ticket:
            self.claims.take(note)
        self.claims.release(*set(self._ticket) - set(ticket))
        self._ticket = ticket

    def close(self) -> None:
        self.claims.release_all()
