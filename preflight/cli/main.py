"""The entry point. It starts the fork server early, so that both processes import in parallel."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import signal
import sys

from preflight.cli import signals, startup
from preflight.cli.commands import COMMANDS, MAIN, Needs
from preflight.worker import PRELOAD, SERVICE

# Both the supervisor and the fork server need these, so they are imported once, before the fork.
_SHARED = (
    "datetime",
    "platform",
    "textwrap",
    "preflight.backends.base.installation",
    "preflight.backends.base.sensors",
    "preflight.checks",
    "preflight.core.finding",
    "preflight.core.options",
    "preflight.core.report",
)


def _start_fork_server(invocation: startup.Invocation, stack: contextlib.ExitStack) -> object:
    """Return its launcher. It imports what the workers will need, while this process parses."""
    for name in _SHARED:
        importlib.import_module(name)
    from preflight.core import selector, vendors
    from preflight.core.errors import UsageError
    from preflight.process import forking_launcher

    launcher = stack.enter_context(forking_launcher.start(SERVICE))
    with contextlib.suppress(UsageError):  # the parser reports it
        for backend in selector.parse("--device", invocation.devices or "all").likely_backends():
            launcher.preload(vendors.module_of(backend))
    launcher.preload(PRELOAD)
    return launcher


def _run(invocation: startup.Invocation, stack: contextlib.ExitStack) -> int:
    gc.disable()  # imports make little garbage, and typer imports more while it parses
    stack.enter_context(startup.invalidate_old_reports(invocation))
    from preflight.core.errors import UsageError
    from preflight.process.launcher import why_not_from_a_zip

    if zipped := why_not_from_a_zip():
        raise UsageError(zipped)
    launcher = _start_fork_server(invocation, stack) if Needs.WORKERS in invocation.needs else None
    from preflight.cli import typer_app

    command = typer_app.build(invocation.command)
    if invocation.wants_help:
        from preflight.cli import console, help_text

        console.out(help_text.render(invocation.command, command))
        return 0
    context = typer_app.parse(command, invocation, launcher)
    gc.freeze()
    gc.enable()
    return typer_app.run(context)


def _report_error(invocation: startup.Invocation, error: Exception) -> int:
    """Say in one line what went wrong, and return the exit code. A monitor gets its own code."""
    from preflight import formats
    from preflight.cli import console
    from preflight.core import values
    from preflight.core.causes import EXIT_CODES, USAGE_EXIT_CODE, WRAPPER_EXIT_BASE
    from preflight.core.errors import HistoryError, UsageError
    from preflight.process import limits

    code, message = EXIT_CODES["error"], str(error)
    if isinstance(error, UsageError):
        code = USAGE_EXIT_CODE
    elif not isinstance(error, (HistoryError, console.OutputError)):
        message = f"{type(error).__name__}: {error}"
        if limit := limits.to_blame(message):
            code, message = EXIT_CODES["environment"], f"{message}; {limit}, so raise it"
        else:
            message = f"internal error, please report it: {message}"
    console.complain(message)
    if Needs.WRAPPER in COMMANDS[invocation.command][0]:
        return WRAPPER_EXIT_BASE + code
    name = values.as_name(invocation.format)
    if invocation.command in (MAIN, "compare") and name in formats.MONITORS:
        line, code = formats.load(name).no_verdict(message)
        console.try_out(line)
    return code


def main() -> None:
    invocation = startup.Invocation(sys.argv[1:])
    signals.prepare(hold=Needs.REPORT in invocation.needs)
    with contextlib.ExitStack() as stack:
        try:
            code = _run(invocation, stack)
        except Exception as error:
            code = _report_error(invocation, error)
    if code and Needs.EVAL in invocation.needs:
        from preflight.cli import console

        console.try_out(f"(exit {code})\n")  # `eval` of nothing would succeed
    if signals.received:  # die of the signal that stopped the run, as shells expect
        signal.raise_signal(signals.received[0])
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    os._exit(code)  # every file is written, and the interpreter's clean-up would only cost time
