"""The command's entry point. It starts the helper first, so that the two import in parallel."""

from __future__ import annotations

import gc
import signal
import sys

from preflight.cli import startup
from preflight.process.launcher import Launcher


def _run(arguments: list[str]) -> int:
    with Launcher() as launcher, startup.reports_withdrawn(arguments):
        gc.disable()  # imports make little garbage
        from preflight.cli import app

        gc.freeze()
        gc.enable()
        return app.run(arguments, launcher)


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a Ctrl-C is no traceback
    startup.hold_signals()
    try:
        code = _run(sys.argv[1:])
    except Exception as error:
        from preflight.cli.errors import exit_with_error

        message = f"internal error, please report it: {type(error).__name__}: {error}"
        code = exit_with_error(sys.argv[1:], 1, message)
    if code < 0:  # die of the signal that interrupted the run, as shells expect
        signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    sys.exit(code)
