"""The progress line of a run, on standard error."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from preflight.cli import console
from preflight.core import text
from preflight.process.run_context import RunContext

_QUIET_SECONDS = 2.0
_TERMINAL_INTERVAL = 0.25
_LOG_INTERVAL = 10.0
_ERASE = "\r\x1b[K"


def _waiting(context: RunContext) -> str:
    waiting = ", ".join(f"{who} {what}" for who, what in sorted(context.waiting.copy().items()))
    return text.escape_ci_commands(waiting or "busy")


def _done_and_left(span: tuple[float, float]) -> tuple[float, str]:
    """Return the share of a long load that is over, and the time that is left."""
    left = max(sum(span) - time.monotonic(), 0)
    return 1 - left / (span[1] or 1), f"{text.duration(round(left))} left"


def _line(context: RunContext) -> str:
    load = "{:.0%}, {}, ".format(*_done_and_left(context.span)) if context.span else ""
    return text.clip(f"preflight: {load}{context.elapsed():.0f} s; {_waiting(context)}", 79)


def _show_bar(span: tuple[float, float], done: threading.Event) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    columns = (
        "preflight: burn-in",
        BarColumn(None),
        "{task.percentage:3.0f}%",
        "{task.description}",
    )
    terminal = Console(stderr=True, no_color=not console.wants_colour(sys.stderr))
    quietly: dict[str, Any] = dict.fromkeys(
        ("auto_refresh", "redirect_stdout", "redirect_stderr"), False
    )
    with (
        contextlib.suppress(OSError),
        Progress(*columns, console=terminal, transient=True, expand=True, **quietly) as bar,
    ):
        terminal.show_cursor()  # or it would stay hidden after SIGKILL
        task = bar.add_task("", total=1)
        while not done.wait(_TERMINAL_INTERVAL):
            share, left = _done_and_left(span)
            bar.update(task, completed=share, description=left, refresh=True)


@contextlib.contextmanager
def shown(context: RunContext, quiet: bool = False) -> Iterator[None]:
    """Show what the run is waiting for, once it has taken a few seconds."""
    done = threading.Event()
    on_terminal = console.is_terminal(sys.stderr)

    def show() -> None:
        if quiet or done.wait(_QUIET_SECONDS):
            return
        while True:
            if on_terminal and context.span:
                console.err(_ERASE)
                _show_bar(context.span, done)
                return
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
