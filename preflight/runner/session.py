"""One run, from options to report."""

from __future__ import annotations

import os

from preflight import __version__
from preflight.core import report
from preflight.core.causes import worst
from preflight.core.finding import Finding
from preflight.core.options import Options
from preflight.core.report import CheckResult, DeviceReport, Report
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.runner import peer_comparison, selection
from preflight.runner.device_runner import DeviceResult, examine
from preflight.runner.group_runner import check_pairs
from preflight.runner.host_runner import check_host
from preflight.runner.worker_pool import WorkerPool


def examine_all(
    options: Options, launcher: Launcher, context: RunContext
) -> tuple[dict[str, Finding], list[DeviceResult]]:
    with WorkerPool(launcher, context) as pool:
        host = check_host(pool, options)
        targets, discovered = selection.select(pool, options)
        results = context.parallel_map(lambda target: examine(pool, target, options), targets)
        check_pairs(pool, results, options)
    peer_comparison.judge_by_peers(results)
    return {**host, **discovered}, results


def run(options: Options, launcher: Launcher, context: RunContext) -> Report:
    return assemble(options, context, *examine_all(options, launcher, context))


def survey(options: Options, launcher: Launcher, context: RunContext) -> Report:
    """Discovery alone. Its devices have no checks, so their verdicts mean nothing."""
    with WorkerPool(launcher, context) as pool:
        targets, discovered = selection.select(pool, options, judge=False)
    results = [DeviceResult(t, {"init": t.failure} if t.failure else {}) for t in targets]
    return assemble(options, context, discovered, results)


def _results(findings: dict[str, Finding]) -> tuple[CheckResult, ...]:
    return tuple(finding.result(name) for name, finding in findings.items())


def _device(result: DeviceResult, strict: bool) -> DeviceReport:
    name, uuid, pci, *_ = result.target.identity
    verdict, checks = result.verdict(strict), _results(result.findings)
    return DeviceReport(
        result.target.id, name, uuid, pci, verdict, result.probed, checks, **result.labels
    )


def assemble(
    options: Options, context: RunContext, host: dict[str, Finding], results: list[DeviceResult]
) -> Report:
    verdicts = [finding.verdict(options.strict) for finding in host.values()]
    verdicts += [result.verdict_for_run(options.strict) for result in results]
    seconds = context.elapsed()
    return Report(
        version=__version__,
        verdict=worst(verdicts),
        host=report.host_name(),
        started=report.time_stamp(seconds),
        seconds=round(seconds, 3),
        level=options.level,
        seed=options.seed,
        checks=_results(host),
        devices=tuple(_device(result, options.strict) for result in results),
        kernel=os.uname().release,
        replay=options.replay_command(),
    )
