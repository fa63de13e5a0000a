"""One run of `compare`: it reserves and checks the devices, and then runs the command."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from preflight.checks import COMPARE
from preflight.commands import pick, reserve
from preflight.commands.compare import options as compare_options
from preflight.commands.compare.comparison import Comparison
from preflight.commands.compare.runs import Runner
from preflight.core import values
from preflight.core.errors import UsageError
from preflight.core.finding import failed
from preflight.core.options import to_arguments
from preflight.core.report import Report
from preflight.history import jobs
from preflight.host.reservation import Reservation
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.runner import plan, session
from preflight.runner.discovery import Target
from preflight.runner.session import Run
from preflight.runner.worker_pool import WorkerPool

_FIX_NOT_READY = (
    "Fix the problems that the other findings describe, or choose other devices with --device."
)


class Request:
    """What was asked for. Bad usage is refused here, before any device is reserved."""

    def __init__(self, command: Sequence[str], given: Mapping[str, object]) -> None:
        own = {name: value for name, value in given.items() if name in compare_options.ROWS}
        options = plan.make_options({n: value for n, value in given.items() if n not in own})
        pick.validate_options(options, also=("cpu",))
        self.command, self.own = list(command), compare_options.parse(own)
        if shutil.which(command[0]) is None:
            fix = "there is no such program, or it is not executable"
            raise values.usage_error("COMMAND", command[0], fix)
        keep = self.own.keep
        if keep and os.path.lexists(keep) and (not os.path.isdir(keep) or os.listdir(keep)):
            raise values.usage_error("--keep", keep, "give a new or an empty folder")
        self._arguments = to_arguments({**own, "keep": None}, compare_options.ROWS)
        compared = {name: own.get(name) for name in ("match", "output", "torch")}
        cores = sorted(os.sched_getaffinity(0)) if "cpu" in options.device.backends() else []
        words = [*command, "--", *to_arguments(compared, compare_options.ROWS), *map(str, cores)]
        with contextlib.suppress(OSError):  # the check `workdir` reports a deleted folder
            words.append(os.getcwd())  # `pytest` is another job in another checkout
        self.options = replace(options, command_key=jobs.key_of(words), is_for_job=True, job_size=1)

    def replay_command(self) -> str:
        own = shlex.join([*self._arguments, "--", *self.command])
        return f"{self.options.replay_command('compare')} {own}"

    @contextlib.contextmanager
    def folder(self) -> Iterator[str]:
        """Make the folder for the runs' own folders."""
        try:
            if self.own.keep:
                os.makedirs(path := self.own.keep, exist_ok=True)
            else:
                path = tempfile.mkdtemp(prefix="preflight-")
        except OSError as error:
            raise UsageError(f"cannot create a folder for the runs: {error}") from None
        try:
            yield os.path.abspath(path)
        finally:
            if not self.own.keep:
                shutil.rmtree(path, ignore_errors=True)


def run(
    request: Request,
    launcher: Launcher,
    context: RunContext,
    on_wait: reserve.OnWait = lambda _: None,
) -> Report:
    if (refusal := session.refusal_of(launcher, request.options)) is not None:
        return refusal
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(request.folder())
        reservation = Reservation(request.options.lock_dir, request.command[0])
        stack.callback(reservation.close)
        options = replace(request.options, reservations=reservation.tokens)
        pool = stack.enter_context(WorkerPool(launcher, context, options.policy.limits))

        def choose(run: Run) -> Sequence[Target]:
            search = reserve.Search(run, reservation, None, on_wait)
            search.choose(run)
            is_ready = len(search.usable) == search.count and run.preview(options.strict).ok
            if is_ready:
                runner = Runner(request.command, request.own, folder, context)
                comparison = Comparison(run, request.own, runner, search.usable, reservation)
                comparison.execute(request.replay_command())
            else:
                why = failed(
                    "inconclusive",
                    "the command was not run, since not every device is ready",
                    _FIX_NOT_READY,
                )
                run.findings[COMPARE.name] = replace(why, data={"replay": request.replay_command()})
            run.options = options
            return ()

        # A remembered fault must not stop the runs that can disprove it, so the history comes last.
        return Run(pool, replace(options, history=None)).execute(choose)
