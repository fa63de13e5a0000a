"""Keeps the user company during a run: a progress line, and an orderly end on a signal."""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Iterator

from preflight.cli import console, startup
from preflight.core import text
from preflight.process.run_context import RunContext

_QUIET_SECONDS = 2.0
_TERMINAL_INTERVAL = 0.25
_LOG_INTERVAL = 10.0
_BAR = 20
_ERASE = "\r\x1b[K"


def _bar(watch: RunContext) -> str:
    if watch.span is None:
        return ""
    share = min((time.monotonic() - watch.span[0]) / (watch.span[1] or 1), 1)
    return f"[{'=' * int(share * _BAR):<{_BAR}}] {share:.0%}, "


def _line(watch: RunContext) -> str:
    waiting = ", ".join(f"{who} {what}" for who, what in sorted(watch.waiting.copy().items()))
    words = text.escape_ci_commands(f"{watch.elapsed():.0f} s; {waiting or 'busy'}")
    return text.clip(f"preflight: {_bar(watch)}{words}", 79)


@contextlib.contextmanager
def progress(watch: RunContext, quiet: bool = False) -> Iterator[None]:
    done = threading.Event()
    on_terminal = console.is_terminal(sys.stderr)

    def show() -> None:
        if quiet or done.wait(_QUIET_SECONDS):
            return
        while True:
            console.err(_ERASE + _line(watch) if on_terminal else _line(watch) + "\n")
            if done.wait(_TERMINAL_INTERVAL if on_terminal else _LOG_INTERVAL):
                console.err(_ERASE if on_terminal else "")
                return

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(1)


@contextlib.contextmanager
def interruptible(watch: RunContext) -> Iterator[list[int]]:
    """The first signal stops the run, which still reports. It is added to the list."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        watch.interrupted = True
        signal.signal(number, signal.SIG_DFL)  # a second one ends it at once

    for number in startup.STOPS:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, stop)
    startup.release_signals()
    yield received
