"""`preflight fleet`."""

import functools
import gc
import os
import shlex
from typing import Annotated, Optional

import typer

from preflight import values
from preflight.cli import attend, flags
from preflight.cli.outputs import Outputs
from preflight.errors import UsageError
from preflight.fleet import answers, formats, stored
from preflight.fleet.host import Host, without_report
from preflight.fleet.summary import summarise
from preflight.process.watch import Watch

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
    for path in stored.paths_in(given):
        if not written or os.path.realpath(path) not in written:  # else an earlier summary
            hosts += stored.hosts(path)
        elif stored.holds_a_report(path):
            raise values.refuse("--report", path, "it would replace a report that is to be merged")
    if nodes:
        from preflight.fleet.ssh import expand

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
    outputs, watch = Outputs(form, report or (), verbose, quiet, formats), Watch()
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
        raise values.refuse("--launch-options", launch_options, str(error).lower()) from None
    line = answers.command_line(program, given, seconds)
    plan = (line, more, values.whole("--fanout", fanout, 1, 4096), seconds + _GRACE, watch)
    if slurm:
        from preflight.fleet import slurm as srun

        gather = functools.partial(srun.gather, srun.nodes(nodes), *plan)
    else:
        from preflight.fleet import ssh

        gather = functools.partial(ssh.gather, ssh.expand(str(nodes)), *plan)
    with attend.interruptible(watch) as signals:
        outputs.begin(unfinished)
        with attend.progress(watch, quiet):
            hosts = gather()
        code = outputs.finish(summarise(hosts, chosen.strict))
    raise typer.Exit(-signals[0] if signals else code)
