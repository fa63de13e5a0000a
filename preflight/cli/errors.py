"""How the command ends when it has no verdict."""

import difflib
import os

from preflight import formats
from preflight.cli import console
from preflight.cli.commands import COMMANDS, MAIN, Needs
from preflight.cli.startup import Invocation
from preflight.core.causes import EXIT_CODES, USAGE_EXIT_CODE, WRAPPER_EXIT_BASE
from preflight.core.errors import HistoryError, UsageError
from preflight.process import limits


def _format_meant(invocation: Invocation) -> str:
    """Guess the format. The mistake that we are reporting may be in this very flag."""
    known = [f"--format={name}" for name in formats.FORMATS["report"]]
    for flag in (*invocation.flags, f"--format={os.environ.get('PREFLIGHT_FORMAT')}"):
        for close in difflib.get_close_matches(flag.lower(), known, 1, 0.85):
            return close.partition("=")[2]
    return "json"


def exit_with_error(invocation: Invocation, error: Exception) -> int:
    """Say in one line what went wrong, and return the exit code. A monitor gets its own code."""
    code, message = (
        USAGE_EXIT_CODE if isinstance(error, UsageError) else EXIT_CODES["error"],
        str(error),
    )
    if not isinstance(error, (UsageError, HistoryError, console.OutputError)):
        message = f"{type(error).__name__}: {error}"
        if limit := limits.to_blame(message):
            code, message = EXIT_CODES["environment"], f"{message}; {limit}, so raise it"
        else:
            message = f"internal error, please report it: {message}"
    console.complain(message)
    module = formats.load(_format_meant(invocation))
    if invocation.command == MAIN and hasattr(module, "no_verdict"):
        line, code = module.no_verdict(message)
        console.try_out(line)
    return code + (WRAPPER_EXIT_BASE if Needs.WRAPPER in COMMANDS[invocation.command][0] else 0)
