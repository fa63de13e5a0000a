"""The entry point. It starts the fork server first, so that both processes import in parallel."""

from __future__ import annotations

import contextlib
import gc
import signal
import sys

from preflight.cli import signals, startup
from preflight.cli.commands import Needs
from preflight.process.launcher import Launcher
from preflight.worker import SERVICE


def _run(invocation: startup.Invocation) -> int:
    """Return the exit code. Every exception becomes one line here."""
    with contextlib.ExitStack() as stack:
        try:
            launcher = (
                stack.enter_context(Launcher(SERVICE))
                if Needs.WORKERS in invocation.needs
                else None
            )
            stack.enter_context(startup.invalidate_old_reports(invocation))
            gc.disable()  # imports make little garbage
            from preflight.cli import typer_app

            command = typer_app.build(invocation.command)
            gc.freeze()
            gc.enable()
            return typer_app.run(command, invocation, launcher)
        except Exception as error:
            from preflight.cli.errors import exit_with_error

            return exit_with_error(invocation, error)


def main() -> None:
    invocation = startup.Invocation(sys.argv[1:])
    signals.prepare(hold=Needs.REPORT in invocation.needs)
    code = _run(invocation)
    if code and Needs.EVAL in invocation.needs:
        from preflight.cli import console

        console.try_out(f"(exit {code})\n")  # `eval` of nothing would succeed
    for number in signals.received[:1]:  # die of the signal that stopped the run, as shells expect
        signal.raise_signal(number)
    sys.exit(code)
