"""Runs the check on many hosts, through ssh or srun."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from functools import partial

from preflight.commands.fleet import remote, slurm
from preflight.core.report import Report
from preflight.process import limits
from preflight.process.run_context import RunContext
from preflight.runner import plan

_TIMEOUT = 300  # a host's, beyond --wait and --duration
_GRACE = 30  # for connecting and starting


def expand(nodes: str) -> list[str]:
    """List the hosts of a pattern. This needs ClusterShell, which is optional."""
    from preflight.commands.fleet import ssh

    return ssh.expand(nodes)


def prepare(
    given: Mapping[str, object],
    nodes: str | None,
    use_slurm: bool,
    program: str | None,
    launch_options: list[str],
    fanout: int,
    context: RunContext,
) -> Callable[[], list[Report]]:
    """Refuse bad options and find the hosts. The function that this returns checks them."""
    options = plan.make_options({**given, "python": None, "lock_dir": None})  # paths of the hosts
    seconds = options.timeout or _TIMEOUT + options.wait + options.duration * (
        options.level == "deep"
    )
    command = remote.command_line(program, given, seconds)
    launch = remote.Launch(
        command, launch_options, limits.fan_out(fanout), seconds + _GRACE, context
    )
    logging.getLogger(__name__).debug("each host runs %s, deadline %g s", command, launch.seconds)
    if use_slurm:
        return partial(slurm.gather, slurm.nodes(nodes), launch)
    from preflight.commands.fleet import ssh

    return partial(ssh.gather, ssh.expand(str(nodes)), launch)
