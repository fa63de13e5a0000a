"""`preflight fleet`."""

import functools
import gc
import os
import shlex
from typing import Annotated, Optional

import typer

from preflight.cli import flags, progress
from preflight.cli.outputs import Outputs
from preflight.commands.fleet import formats, remote, report_files
from preflight.commands.fleet.host import Host, without_report
from preflight.commands.fleet.merge import summarise
from preflight.core import values
from preflight.core.errors import UsageError
from preflight.process.run_context import RunContext

_TIMEOUT = 300  # a host's, beyond --wait and --duration
_GRACE = 30  # for connecting and starting

Reports = Annotated[
    Optional[list[str]],
    typer.Argument(metavar="[REPORT]...", help="JSON reports or folders of them, to merge."),
]
Nodes = Annotated[flags.Text, flags.option("nodes", "HOSTS", "Hosts, as in 'gpu[01-64]'.")]
Slurm = Annotated[bool, flags.option("slurm", None, "Use srun; on every node by default.")]
Fanout = Annotated[str, flags.option("fanout", "N", "How many hosts at once; 64 by default.")]
Program = Annotated[flags.Text, flags.option("command", "LINE", "How a host starts preflight.")]
Via = Annotated[str, flags.option("launch-options", "OPTIONS", "More options for ssh or srun.")]
Format = Annotated[str, typer.Option("--format", metavar="FORMAT", help="table, json or html.")]


def _merge(given: list[str], nodes: Optional[str], outputs: Outputs) -> list[Host]:
    written = {os.path.realpath(path) for path in outputs.files}
    hosts: list[Host] = []
    gc.disable()  # parsed reports hold no cycles, and looking for some is a third of the time
    for path in report_files.paths_in(given):
        if not written or os.path.realpath(path) not in written:  # else an earlier summary
            hosts += report_files.hosts(path)
        elif report_files.holds_a_report(path):
            raise values.usage_error(
                "--report", path, "it would replace a report that is to be merged"
            )
    if nodes:
        from preflight.commands.fleet.ssh import expand

        heard = {name for host in hosts for name in (host.name, host.name.partition(".")[0])}
        silent = (name for name in expand(nodes) if name not in heard)
        hosts += [without_report(name, "unreachable", "no file has its report") for name in silent]
    if not hosts:
        raise UsageError("no report is left to merge; name some")
    return hosts


@flags.with_run_options()
def command(
    context: typer.Context,
    reports: Reports = None,
    nodes: Nodes = None,
    slurm: Slurm = False,
    fanout: Fanout = "64",
    program: Program = None,
    launch_options: Via = "",
    form: Format = "table",
    report: flags.Report = None,
    verbose: flags.Verbose = False,
    quiet: flags.Quiet = False,
) -> None:
    """Check many hosts through ssh or srun, or merge their reports, and compare them."""
    outputs, watch = Outputs(form, report or (), verbose, quiet, formats), RunContext()
    given = flags.given(context)
    unfinished = summarise([without_report("fleet", "interrupted", "still going, or killed")])
    if reports:
        typed = [name for name in given if flags.source(context, name) == "COMMANDLINE"]
        if slurm or set(typed) - {"strict"}:
            raise UsageError("reports are merged as they are; name none to run the check")
        hosts = _merge(reports, nodes, outputs)
        outputs.begin(unfinished)
        raise typer.Exit(outputs.finish(summarise(hosts, "strict" in given)))
    if not (nodes or slurm):
        raise UsageError("name reports to merge, or pass --nodes 'gpu[01-64]' or --slurm")

    chosen = flags.options_of(context, python=None)  # which need exist only on the hosts
    seconds = chosen.timeout or _TIMEOUT + chosen.wait + chosen.duration * (chosen.level == "deep")
    try:
        more = shlex.split(launch_options)
    except ValueError as error:
        raise values.usage_error("--launch-options", launch_options, str(error).lower()) from None
    line = remote.command_line(program, given, seconds)
    plan = (line, more, values.parse_int("--fanout", fanout, 1, 4096), seconds + _GRACE, watch)
    if slurm:
        from preflight.commands.fleet import slurm as srun

        gather = functools.partial(srun.gather, srun.nodes(nodes), *plan)
    else:
        from preflight.commands.fleet import ssh

        gather = functools.partial(ssh.gather, ssh.expand(str(nodes)), *plan)
    with progress.interruptible(watch) as signals:
        outputs.begin(unfinished)
        with progress.progress(watch, quiet):
            hosts = gather()
        code = outputs.finish(summarise(hosts, chosen.strict))
    raise typer.Exit(-signals[0] if signals else code)
