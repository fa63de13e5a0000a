"""`preflight fleet`."""

from typing import Annotated

import typer

from preflight.checks import FLEET
from preflight.cli import flags, progress, signals
from preflight.cli.outputs import Outputs
from preflight.commands.cluster.options import ALL_REDUCE_ROWS
from preflight.commands.fleet import gather, merge
from preflight.commands.fleet import options as fleet_options
from preflight.commands.fleet.configuration import Configuration
from preflight.commands.fleet.options import FleetOptions
from preflight.commands.fleet.report_files import ReportFiles, holds_a_report
from preflight.core.errors import UsageError
from preflight.core.fleet import Fleet
from preflight.core.options import CONFIG_ROWS, ROWS, flag_of
from preflight.core.report import Report, error_report
from preflight.process.run_context import RunContext
from preflight.runner import plan

_REPORTS = typer.Argument(
    metavar="REPORT",
    help="Merge these JSON reports, or the reports in these folders, instead of checking hosts.",
)


def _unfinished() -> Fleet:
    return merge.merge(
        [error_report("fleet", FLEET.name, "interrupted", "still running, or killed")]
    )


def _validate(
    options: FleetOptions, typed: list[str], in_settings: list[str], has_paths: bool
) -> None:
    """Refuse flags that would have no effect. A variable may be meant for another command."""
    for name in typed:
        if name in ALL_REDUCE_ROWS and not options.all_reduce:
            raise UsageError(
                "this option applies only to --all-reduce; pass --all-reduce too", flag_of(name)
            )
    if "host_name" in typed:
        raise UsageError("every host would get this name; set it on each host", "--host-name")
    if has_paths:
        for_a_run = {*ROWS, "all_reduce"} - {"strict", "baseline", *CONFIG_ROWS}
        refused = [flag_of(name) for name in typed if name in for_a_run]
        refused += [f"--setting {name}" for name in in_settings if name in for_a_run]
        if options.slurm or refused:
            raise UsageError(
                "stored reports are only merged; to check hosts, do not name any report",
                refused[0] if refused else "--slurm",
            )
    elif not (options.nodes or options.slurm):
        raise UsageError("name reports to merge, or pass --nodes 'gpu[01-64]' or --slurm")


def _read(paths: list[str], nodes: str, outputs: Outputs) -> tuple[list[Report], list[str]]:
    """Return the stored reports, and the files that were left out."""
    expected = gather.expand(nodes) if nodes else []
    if any(map(holds_a_report, outputs.files)):
        ReportFiles(paths, outputs.files)  # this refuses an output file that is also an input
    outputs.begin(_unfinished())
    files = ReportFiles(paths, outputs.files)
    reports = files.read()
    reports += merge.missing(reports, expected)
    if not reports:
        raise UsageError("no report is left to merge; name at least one")
    return reports, files.left_out


def _check_hosts(
    options: FleetOptions, configuration: Configuration, outputs: Outputs, quiet: bool
) -> list[Report]:
    context = RunContext()
    of_hosts = gather.HostRun(configuration, options.baseline)
    hosts = gather.Hosts(options, context, may_skip=of_hosts.options.on_busy == "skip")
    if options.all_reduce:
        from preflight.commands.fleet import all_reduce

        run = all_reduce.prepare(hosts, of_hosts, configuration.typed)
    else:
        run = gather.prepare(hosts, of_hosts)
    signals.stop_run(context)
    outputs.begin(_unfinished())
    with progress.shown(context, quiet):
        return run()


@flags.with_run_options(table=fleet_options.ROWS)
def command(
    given: dict[str, object],
    cli: typer.Context,
    paths: Annotated[flags.Texts, _REPORTS] = None,
    format: Annotated[str, flags.format_option("fleet")] = "table",
    report: flags.Report = None,
    verbose: flags.Verbose = False,
    quiet: flags.Quiet = False,
) -> int:
    """Check many hosts separately, and compare them with each other.

    Start this command once, on one host. It reaches the hosts through ssh or srun, or it merges
    reports that they have already written. To test the network between the hosts, add
    --all-reduce, or use `preflight cluster`.
    """
    configuration = Configuration(given)
    with plan.naming_files(configuration.given, configuration.policy):
        options = fleet_options.parse(configuration.given)
    outputs = Outputs("fleet", format, report, verbose, quiet)
    typed = [name for name in given if flags.is_typed(cli, name)]
    _validate(options, typed, configuration.names_in_settings, bool(paths))
    if paths:
        reports, left_out = _read(paths, options.nodes, outputs)
    else:
        reports, left_out = _check_hosts(options, configuration, outputs, quiet), []
    reports = list(map(configuration.for_comparison, reports))
    merged = merge.merge(reports, options.strict, options.max_age, left_out, options.baseline)
    return outputs.finish(merged)
