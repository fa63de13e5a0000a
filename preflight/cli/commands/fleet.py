"""`preflight fleet`."""

import shlex
from typing import Annotated

import typer

from preflight.cli import flags, progress, signals
from preflight.cli.flags import Text, option
from preflight.cli.outputs import Outputs
from preflight.commands.fleet import gather, merge
from preflight.commands.fleet.report_files import ReportFiles, holds_a_report
from preflight.core import host_patterns, values
from preflight.core.errors import UsageError
from preflight.core.options import flag_of
from preflight.core.report import error_report
from preflight.process.run_context import RunContext

_REPORTS = typer.Argument(metavar="REPORT", help="JSON reports or folders of them, to merge.")
_OF_CLUSTER = ("rendezvous", "min_bandwidth", "join_timeout", "round_timeout")


@flags.with_run_options()
def command(
    given: dict[str, object],
    cli: typer.Context,
    paths: Annotated[flags.Texts, _REPORTS] = None,
    nodes: Annotated[Text, option("nodes", "HOSTS", "Hosts, as in 'gpu[01-64]'.")] = None,
    slurm: Annotated[bool, option("slurm", None, "Use srun; on every node by default.")] = False,
    fanout: Annotated[str, option("fanout", "N", "How many hosts at once; 64 by default.")] = "64",
    program: Annotated[Text, option("command", "LINE", "How a host starts preflight.")] = None,
    launch_options: Annotated[str, option("launch_options", "OPTIONS", "For ssh or srun.")] = "",
    max_age: Annotated[Text, option("max_age", "TIME", "Older reports warn; usually 7d.")] = None,
    all_reduce: Annotated[bool, option("all_reduce", None, "Run `cluster` on the hosts.")] = False,
    rendezvous: flags.Rendezvous = None,
    min_bandwidth: flags.MinBandwidth = None,
    join_timeout: flags.JoinTimeout = None,
    round_timeout: flags.RoundTimeout = None,
    format: Annotated[str, flags.format_option("fleet")] = "table",
    report: flags.Report = None,
    verbose: flags.Verbose = False,
    quiet: flags.Quiet = False,
) -> int:
    """Check many hosts through ssh or srun, or merge their reports, and compare them."""
    outputs, context = Outputs("fleet", format, report, verbose, quiet), RunContext()
    unfinished = merge.merge(
        [error_report("fleet", "fleet", "interrupted", "still going, or killed")]
    )
    oldest = None if max_age is None else values.duration("--max-age", max_age)
    host_patterns.refuse_too_many(nodes or "")
    left_out: list[str] = []
    of_cluster = {name: cli.params[name] for name in _OF_CLUSTER}
    sources = {name: cli.get_parameter_source(name) for name in cli.params}
    typed = {name for name in sources if getattr(sources[name], "name", "") == "COMMANDLINE"}
    for name in typed.intersection(of_cluster) if not all_reduce else ():
        raise UsageError("it is for --all-reduce; pass that too", flag_of(name))
    if paths:
        if slurm or typed.intersection([*given, "all_reduce"]) - {"strict"}:
            raise UsageError("reports are merged as they are; name none to run the check")
        expected = gather.expand(nodes) if nodes else []
        if any(map(holds_a_report, outputs.files)):
            ReportFiles(paths, outputs.files)  # which refuses to replace a report that it is given
        outputs.begin(unfinished)
        files = ReportFiles(paths, outputs.files)
        reports, left_out = files.read(), files.left_out
        reports += merge.missing(reports, expected)
        if not reports:
            raise UsageError("no report is left to merge; name some")
    elif nodes or slurm:
        try:
            more = shlex.split(launch_options)
        except ValueError as error:
            raise values.usage_error(
                "--launch-options", launch_options, str(error).lower()
            ) from None
        width = values.parse_int("--fanout", fanout, 1, 4096)
        hosts = gather.Hosts(nodes, slurm, program, more, width, context)
        check_hosts = (
            hosts.prepare_all_reduce(given, of_cluster)
            if all_reduce
            else hosts.prepare_check(given)
        )
        signals.stop_run(context)
        outputs.begin(unfinished)
        with progress.shown(context, quiet):
            reports = check_hosts()
    else:
        raise UsageError("name reports to merge, or pass --nodes 'gpu[01-64]' or --slurm")
    return outputs.finish(merge.merge(reports, "strict" in given, oldest, left_out))
