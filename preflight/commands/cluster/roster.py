"""What the leader knows of each host: its name, its messages, and whether it still answers."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from preflight import __version__
from preflight.commands.cluster import mailbox as mail
from preflight.commands.cluster.messages import (
    Answer,
    Checked,
    Connected,
    Goodbye,
    Hello,
    Ready,
    ToLeader,
)
from preflight.commands.cluster.settings import Settings
from preflight.core import text
from preflight.core.finding import Finding, failed
from preflight.process.stopwatch import Stopwatch

_FIX_ABSENT = "Check that the host is up, that `cluster` started there, and that it can reach {}."
_FIX_LATE = "Start `cluster` on all hosts at the same time, or raise --join-timeout."
_FIX_LOST = "Check that the host is up and can be reached, and read its kernel log (`sudo dmesg`)."
_FIX_MISMATCH = "Start the same release of preflight on every host, with the same options."


@dataclass
class Host:
    """One host, as the leader sees it."""

    rank: int
    name: str
    heard_at: float | None = None  # on the roster's stopwatch
    has_joined: bool = False
    checked: Checked | None = None
    answer: Answer | None = None
    answered_at: float = 0
    is_ready: bool = True
    has_left: bool = False
    lost: Finding | None = None  # why it takes no further part


class Roster:
    """Reads the leader's messages while it waits. `seconds_left` is the rest of `--timeout`."""

    def __init__(
        self, settings: Settings, mailbox: mail.Mailbox, seconds_left: float = math.inf
    ) -> None:
        self.hosts = [Host(rank, settings.name_of(rank)) for rank in range(settings.hosts)]
        self.stage = "its own checks"
        self._settings = settings
        self._mailbox = mailbox
        self._watch = Stopwatch()
        self._names: Counter[str] = Counter()
        # The hosts that have joined need the other half for their all-reduces.
        self._join_seconds = min(settings.options.join_timeout, seconds_left / 2)
        self._longest_wait = 0.0  # of any host, for its connection to rank 0

    def _greet(self, host: Host, hello: Hello) -> None:
        name = text.clip(text.printable(hello.name), 255)
        self._names[name] += 1
        host.name = name if self._names[name] == 1 else f"{name} (rank {host.rank})"
        host.has_joined = True
        theirs, ours = (hello.version, hello.hosts), (__version__, self._settings.hosts)
        if theirs != ours:
            summary = "it runs release {:.40} for {} hosts, and rank 0 runs {} for {}"
            host.lost = failed("inconclusive", summary.format(*theirs, *ours), _FIX_MISMATCH)

    def _take(self, host: Host, message: ToLeader | None) -> None:
        if isinstance(message, Goodbye):
            host.has_left = True
        elif host.lost:
            return
        elif isinstance(message, Hello):
            self._greet(host, message)
        elif isinstance(message, Connected):
            self._longest_wait = max(self._longest_wait, message.seconds)
        elif isinstance(message, Checked):
            host.checked = host.checked or message
        elif isinstance(message, Answer):
            host.answer, host.answered_at = message, time.monotonic()
        elif isinstance(message, Ready):
            host.is_ready = True
        else:
            limit = text.size(mail.MAX_MESSAGE_BYTES)
            summary = f"it sent a message that is damaged, or over the limit of {limit}"
            host.lost = failed("unreachable", summary, _FIX_MISMATCH)

    def _absent(self) -> Finding:
        """Return the finding for a host that has not joined in time."""
        summary = f"it did not join within {text.duration(self._join_seconds)}"
        if self._join_seconds < self._settings.options.join_timeout:
            summary += ", which is half of the time that remained of --timeout"
        if self._longest_wait > self._join_seconds / 2:
            late = f"rank 0 started {text.duration(self._longest_wait)} after another host"
            summary += f", but {late}, so this one may have stopped waiting"
            return failed("inconclusive", summary, _FIX_LATE)
        return failed("unreachable", summary, _FIX_ABSENT.format(self._settings.address))

    def _why_lost(self, host: Host) -> Finding | None:
        settings, now = self._settings, self._watch.counted
        if host.checked and not host.checked.ranks:  # nothing more is needed from it
            return None
        if host.has_left:
            return failed("interrupted", f"it was stopped during {self.stage}")
        if host.heard_at is None:
            return self._absent() if now > self._join_seconds else None
        if now - host.heard_at > mail.max_silence(settings):
            return failed("unreachable", f"it stopped answering during {self.stage}", _FIX_LOST)
        return None

    def is_responsive(self, host: Host) -> bool:
        recently = self._watch.counted - mail.max_silence(self._settings) / 2
        return host.heard_at is not None and host.heard_at > recently

    def _update(self) -> None:
        self._watch.advance()
        while self._mailbox.heard:
            self.hosts[self._mailbox.heard.pop()].heard_at = self._watch.counted
        while self._mailbox.for_leader:
            rank, message = self._mailbox.for_leader.popleft()
            self._take(self.hosts[rank], message)
        for host in self.hosts[1:]:
            host.lost = host.lost or self._why_lost(host)

    def wait(
        self,
        hosts: Iterable[Host],
        is_done: Callable[[Host], object],
        seconds: float,
        may_go_on: Callable[[], bool],
    ) -> list[Host]:
        """Wait until each host is done or lost. Returns those that were too late."""
        waiting, end = list(hosts), self._watch.counted + seconds
        while True:
            self._update()
            waiting = [host for host in waiting if not (host.lost or is_done(host))]
            if not may_go_on() or not waiting:
                return []
            if self._watch.counted > end:
                return waiting
            time.sleep(mail.POLL)
