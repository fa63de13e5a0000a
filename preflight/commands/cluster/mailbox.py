"""Sends and receives messages through the relay script, and notices a host that falls silent."""

from __future__ import annotations

import contextlib
import json
import queue
import threading
import time
from collections import defaultdict, deque
from typing import Any

import msgspec

from preflight.commands.cluster.messages import Connected, ToLeader, ToMember
from preflight.commands.cluster.settings import Settings, longest_round
from preflight.frameworks.script import Script

MAX_MESSAGE_BYTES = 1 << 20  # the report of eight devices is about a hundredth of that
POLL = 0.02
_MAX_MESSAGES = 32  # from one host; a whole run needs fewer than half of them
_BEAT_SECONDS = 1.0
_MAX_SILENCE = 30.0


def max_silence(settings: Settings) -> float:
    return min(_MAX_SILENCE, max(longest_round(settings.options), 3 * _BEAT_SECONDS))


def line_of(message: ToLeader | ToMember) -> str:
    # A file's name may have bytes that are not UTF-8, which the receiver would refuse.
    valid = json.dumps(msgspec.to_builtins(message), ensure_ascii=False).encode(errors="replace")
    return json.dumps(json.loads(valid)) + "\n"  # which, unlike msgspec, writes ASCII


class Mailbox:
    """No method waits. A message is a line of ASCII, and an empty line shows that a host is up."""

    def __init__(self, settings: Settings, python: str | None) -> None:
        self.for_leader: deque[tuple[int, ToLeader | None]] = deque()  # None: it was damaged
        self.for_member: deque[ToMember] = deque()
        self.heard: set[int] = set()  # the ranks that sent something; the reader removes them
        self.is_ready = False
        self.waiting = ""  # why the store has not been joined
        self._rank = settings.rank
        self._peers: set[int] = {0} if self._rank else set()
        self._decoder = msgspec.json.Decoder(ToMember if self._rank else ToLeader)
        self._pieces: dict[int, bytearray] = defaultdict(bytearray)
        self._counts: dict[int, int] = defaultdict(int)
        self._outbox: queue.SimpleQueue[tuple[int, str]] = queue.SimpleQueue()
        self._is_closed = False
        self.relay = Script("relay_script.py", python, self._receive)
        self.relay.send(address=settings.address, rank=self._rank, hosts=settings.hosts)
        threading.Thread(target=self._send_all, daemon=True).start()

    def _receive(self, reply: dict[str, Any]) -> None:
        if "peer" not in reply:
            self.is_ready, self.waiting = True, reply.get("waiting", "")
            if "joined_after" in reply:
                self.to_leader(Connected(reply["joined_after"]))
            return
        self._peers.add(peer := reply["peer"])
        self.heard.add(peer)
        for piece in reply["text"].encode().splitlines(keepends=True):
            if len(held := self._pieces[peer]) <= MAX_MESSAGE_BYTES:
                held += piece
            if piece.endswith(b"\n") and self._pieces.pop(peer).strip():
                self._deliver(peer, held)

    def _deliver(self, peer: int, line: bytearray) -> None:
        self._counts[peer] += 1
        if self._counts[peer] > _MAX_MESSAGES:
            return
        message: Any = None
        with contextlib.suppress(msgspec.DecodeError, ValueError, RecursionError):
            message = self._decoder.decode(line)
        if not self._rank:
            self.for_leader.append((peer, message))
        elif message is not None:
            self.for_member.append(message)

    def _send_all(self) -> None:
        """This runs in its own thread, since it blocks if the relay stops reading."""
        next_beat = 0.0
        while not self._is_closed:
            with contextlib.suppress(queue.Empty):
                to, line = self._outbox.get(timeout=_BEAT_SECONDS / 4)
                self.relay.send(to=to, text=line)
            if self.relay.step == "relay" and time.monotonic() >= next_beat:
                next_beat = time.monotonic() + _BEAT_SECONDS
                for peer in self._peers.copy():
                    self.relay.send(to=peer, text="\n")

    def to_leader(self, message: ToLeader) -> None:
        if self._rank:
            self._outbox.put((0, line_of(message)))
        else:
            self.for_leader.append((0, message))

    def to_member(self, rank: int, message: ToMember) -> None:
        if rank:
            self._outbox.put((rank, line_of(message)))
        else:
            self.for_member.append(message)

    def close(self) -> None:
        self._is_closed = True
        self.relay.close()
