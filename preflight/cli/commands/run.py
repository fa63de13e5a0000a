"""`preflight run`."""

import contextlib
import shutil
import sys
from dataclasses import replace
from typing import Annotated, Any

import typer

from preflight.cli import console, flags, progress, signals, typer_app
from preflight.cli.commands.pick import show_pick
from preflight.cli.outputs import Outputs, for_job
from preflight.commands import pick, recheck
from preflight.commands.reserve import OnWait, reserve, wait_messages
from preflight.core import limits, text, values
from preflight.core.causes import WRAPPER_EXIT_BASE
from preflight.core.errors import HistoryError, UsageError
from preflight.core.options import Options
from preflight.core.report import Report, unfinished
from preflight.core.vendors import MAX_DEVICES
from preflight.host.reservation import Reservation
from preflight.process import foreground
from preflight.process.run_context import RunContext
from preflight.runner import plan, session

_COUNT = flags.option(
    "count", "N", "Reserve N devices for the command. By default, it gets all selected devices."
)


def _refuse_bad_command(words: list[str], after_separator: list[str]) -> None:
    if not words or words != after_separator:
        raise UsageError("put the command after --, as in: preflight run --count 2 -- pytest")
    if shutil.which(words[0]) is None:
        raise values.usage_error(
            "COMMAND", words[0], "there is no such program, or it is not executable"
        )


def on_wait(quiet: bool) -> OnWait:
    return (lambda _: None) if quiet else wait_messages(console.complain)


def _record_job(report: Report, words: list[str], code: int, options: Options) -> None:
    from preflight.history.recorder import Recorder

    try:
        with limits.in_force(options.policy.limits):
            Recorder(options, RunContext()).record_job(report, words, has_failed=code != 0)
    except HistoryError as error:
        console.complain(f"{error}; the command's outcome was not recorded")


def _explain_failure(
    code: int, ids: tuple[str, ...], options: Options, launcher: Any, outputs: Outputs
) -> None:
    """Check the devices again. Nothing that goes wrong here may change the exit code."""
    ending = f"the command {text.describe_exit(code)}"
    try:
        report = session.run(
            recheck.options_of(options, ids), launcher, RunContext(options.timeout)
        )
        failures = [] if report.ok else outputs.store(report)
        console.complain("; ".join([ending, recheck.conclusion(ids, report), *failures]))
        if outputs.format == "github" and not report.ok:
            console.err(outputs.render(report, sys.stderr))  # for its annotations
    except Exception as error:
        console.complain(f"{ending}; its devices could not be checked again: {error}")


@flags.with_run_options()
def command(
    given: dict[str, object],
    cli: typer.Context,
    words: Annotated[flags.Texts, typer.Argument(metavar="-- COMMAND", hidden=True)] = None,
    count: Annotated[flags.Text, _COUNT] = None,
    format: flags.JobFormat = "table",
    report: flags.Report = None,
    verbose: flags.Verbose = False,
    quiet: flags.Quiet = False,
) -> int:
    """Reserve healthy devices, and run a command on them.

    If the command starts, the exit code is the command's own. Otherwise it is one of these:
    71 error (preflight could not decide), 72 wrong usage, 73 busy, 74 environment, 75 faulty.
    """
    needed = None if count is None else values.parse_int("--count", count, 1, MAX_DEVICES)
    options = plan.make_options(given)
    outputs = for_job(format, report, verbose, quiet, options.host_name)
    outputs.exit_base = WRAPPER_EXIT_BASE
    pick.validate_options(options, chooses=needed is not None, also=("cpu",))
    _refuse_bad_command(words := words or [], typer_app.invocation_of(cli).program)
    outputs.protect(options.history, "the history")
    signals.stop_run(context := RunContext(options.timeout))
    outputs.begin(unfinished())
    with contextlib.closing(Reservation(options.lock_dir, words[0])) as reservation:
        with progress.shown(context, quiet):
            picked = reserve(reservation, needed, options, cli.obj, context, on_wait(quiet))
        show_pick(picked, outputs, "reserved", quiet, with_table=verbose)
        if not picked.report.ok or context.interrupted:
            return WRAPPER_EXIT_BASE + (picked.report.exit_code or 1)
        variables = {**picked.variables, **reservation.environment()}
        try:
            code, was_stopped = foreground.run(
                words, variables, reservation.claims.descriptors(), reservation.held_for
            )
        except OSError as error:
            raise values.usage_error("COMMAND", words[0], str(error.strerror).lower()) from None
        if options.history and not was_stopped:
            _record_job(picked.report, words, code, options)
        if code and not was_stopped:
            inside = replace(options, reservations=reservation.tokens)
            _explain_failure(code, picked.report.picked, inside, cli.obj, outputs)
    return code if code >= 0 else signals.end_with(-code)
