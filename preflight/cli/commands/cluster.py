"""`preflight cluster`."""

import contextlib
import os
from typing import Annotated

import typer

from preflight import formats
from preflight.checks import CLUSTER
from preflight.cli import console, flags, progress, signals
from preflight.cli.outputs import Outputs
from preflight.commands.cluster import leader, session, settings
from preflight.commands.cluster import options as cluster_options
from preflight.commands.fleet import merge
from preflight.core.report import Report, error_report
from preflight.formats import summary
from preflight.process.run_context import RunContext


def _complain(ending: session.Ending) -> None:
    check = ending.report.checks[-1]
    words = f"{ending.report.host}: {check.summary.rstrip('.')}. {check.fix}"
    if others := [each for each in summary.problems(ending.report) if each.check != check]:
        words += f" Its own checks found {others[0].check.cause}: {others[0].check.summary}"
    console.complain(words)


@flags.with_run_options(table=cluster_options.ROWS)
def command(
    given: dict[str, object],
    cli: typer.Context,
    format: Annotated[str, flags.format_option("fleet")] = "table",
    report: flags.Report = None,
    verbose: flags.Verbose = False,
    quiet: flags.Quiet = False,
) -> int:
    """Test the network between the hosts of a job with an all-reduce.

    Each host first checks its own devices. preflight then names any host that fails or is slow.

    Start this command once on every host, with srun, torchrun, mpirun or a Kubernetes Indexed
    Job. It needs PyTorch, either in this Python or in the one that --python names. To check many
    hosts separately from one place, use `preflight fleet`.
    """
    options = session.make_options(given)
    names = {"node_name": given.get("node_name") or options.host_name}
    place = settings.resolve(cluster_options.parse({**given, **names}), os.environ)
    own_report = place.options.own_report
    outputs = Outputs("fleet", format, report, verbose, quiet, options.host_name)
    context = RunContext(options.timeout)
    outputs.protect(options.history, "the history")
    signals.stop_run(context)
    if place.rank == 0:  # the only one that writes, since the hosts may share a file system
        unfinished = error_report(
            "cluster", CLUSTER.name, "interrupted", "still running, or killed"
        )
        outputs.begin(merge.merge([unfinished]))

    lost: list[Report] = []
    was_stopped = False

    def publish(reports: list[Report]) -> int:
        nonlocal was_stopped
        was_stopped = context.interrupted
        lost.extend(filter(leader.is_lost, reports[1:]))
        showing.close()
        fleet = merge.merge(reports, options.strict)
        return outputs.finish(fleet, is_news=False if own_report else None)

    with contextlib.ExitStack() as showing:
        showing.enter_context(progress.shown(context, quiet or place.rank > 0))
        ending = session.run(options, place, cli.obj, context, publish)
    if not (ending.failure or was_stopped):  # a launcher may stop all hosts when the first exits
        signals.keep_exit_code()
    if ending.failure:
        _complain(ending)
        if place.rank == 0:  # a table would only repeat that line, but programs need their format
            is_wanted = format != "table" and not own_report
            outputs.finish(merge.merge([ending.report]), is_news=is_wanted)
    if own_report:
        console.out("".join(map(formats.load("json").render, [ending.report, *lost])))
    return ending.code
