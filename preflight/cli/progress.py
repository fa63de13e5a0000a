"""The progress line of a run, on standard error."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

from preflight.cli import console
from preflight.core import text
from preflight.process.run_context import RunContext

_QUIET_SECONDS = 2.0
_TERMINAL_INTERVAL = 0.25
_LOG_INTERVAL = 10.0
_BAR = 20
_ERASE = "\r\x1b[K"


def _bar(context: RunContext) -> str:
    if context.span is None:
        return ""
    share = min((time.monotonic() - context.span[0]) / (context.span[1] or 1), 1)
    return f"[{'=' * int(share * _BAR):<{_BAR}}] {share:.0%}, "


def _line(context: RunContext) -> str:
    waiting = ", ".join(f"{who} {what}" for who, what in sorted(context.waiting.copy().items()))
    words = text.escape_ci_commands(f"{context.elapsed():.0f} s; {waiting or 'busy'}")
    return text.clip(f"preflight: {_bar(context)}{words}", 79)


@contextlib.contextmanager
def shown(context: RunContext, quiet: bool = False) -> Iterator[None]:
    """Show what the run is waiting for, once it has taken a few seconds."""
    done = threading.Event()
    on_terminal = console.is_terminal(sys.stderr)

    def show() -> None:
        if quiet or done.wait(_QUIET_SECONDS):
            return
        while True:
            console.err(_ERASE + _line(context) if on_terminal else _line(context) + "\n")
            if done.wait(_TERMINAL_INTERVAL if on_terminal else _LOG_INTERVAL):
                console.err(_ERASE if on_terminal else "")
                return

    thread = threading.Thread(target=show, daemon=True)
    with contextlib.suppress(RuntimeError):  # under a low limit on processes, do without it
        thread.start()
    try:
        yield
    finally:
        done.set()
        if thread.is_alive():
            thread.join(1)
