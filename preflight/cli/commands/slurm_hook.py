"""`preflight slurm-hook`."""

from typing import Annotated

import typer

from preflight.cli import console, flags, signals
from preflight.commands.slurm_hook.hook import Hook, Policy
from preflight.core import values
from preflight.core.causes import EXIT_CODES
from preflight.core.errors import UsageError
from preflight.core.fleet import MAX_HOSTS
from preflight.core.options import ROWS
from preflight.process.run_context import RunContext
from preflight.runner import plan

_MAX_DRAINS = flags.option(
    "max_drains",
    "N",
    "Do not drain this node if preflight has already drained N nodes of the cluster. Default: 8.",
)
_RESUME = flags.option(
    "resume",
    None,
    "Resume a node that this command drained, once the node is repaired and passes the checks.",
)


@flags.with_run_options(*(name for name in ROWS if name != "on_busy"))
def command(
    given: dict[str, object],
    cli: typer.Context,
    max_drains: Annotated[str, _MAX_DRAINS] = "8",
    resume: Annotated[bool, _RESUME] = False,
) -> int:
    """Check a node from Slurm's prolog, epilog or health check, and drain it if it is faulty.

    This command skips devices that are in use, and prints one line for each problem. In a prolog,
    the exit code is 5 if the node is drained for a fault. Slurm calls this command through a
    small script.
    """
    policy = Policy(values.parse_int("--max-drains", max_drains, 0, MAX_HOSTS), resume)
    options = plan.make_options(given)
    if not options.history:
        raise UsageError(
            "the hook needs this option, to remember a fault after a job starts", "--history"
        )
    signals.stop_run(context := RunContext(options.timeout))
    must_stop_job = Hook(options, policy, console.complain).run(cli.obj, context)
    return EXIT_CODES["faulty"] if must_stop_job else 0
