"""One run, from options to report."""

from __future__ import annotations

import os

from preflight import __version__, model
from preflight.causes import worst
from preflight.finding import Finding
from preflight.model import CheckResult, DeviceReport, Report
from preflight.options import Options
from preflight.process.launcher import Launcher
from preflight.process.watch import Watch
from preflight.run import blame, selection
from preflight.run.crew import Crew
from preflight.run.examine import Outcome, examine
from preflight.run.host import check_host
from preflight.run.pairs import check_pairs


def examine_all(
    options: Options, launcher: Launcher, watch: Watch
) -> tuple[dict[str, Finding], list[Outcome]]:
    with Crew(launcher, watch) as crew:
        host = check_host(crew, options)
        targets, discovered = selection.select(crew, options)
        outcomes = watch.each(lambda target: examine(crew, target, options), targets)
        check_pairs(crew, outcomes, options)
    blame.judge_by_peers(outcomes)
    return {**host, **discovered}, outcomes


def run(options: Options, launcher: Launcher, watch: Watch) -> Report:
    return assemble(options, watch, *examine_all(options, launcher, watch))


def survey(options: Options, launcher: Launcher, watch: Watch) -> Report:
    """Discovery alone. Its devices have no checks, so their verdicts mean nothing."""
    with Crew(launcher, watch) as crew:
        targets, discovered = selection.select(crew, options, judge=False)
    outcomes = [Outcome(t, {"init": t.failure} if t.failure else {}) for t in targets]
    return assemble(options, watch, discovered, outcomes)


def _results(findings: dict[str, Finding]) -> tuple[CheckResult, ...]:
    return tuple(finding.result(name) for name, finding in findings.items())


def _device(outcome: Outcome, strict: bool) -> DeviceReport:
    name, uuid, pci, *_ = outcome.target.identity
    verdict, checks = outcome.verdict(strict), _results(outcome.findings)
    return DeviceReport(
        outcome.target.id, name, uuid, pci, verdict, outcome.probed, checks, **outcome.labels
    )


def assemble(
    options: Options, watch: Watch, host: dict[str, Finding], outcomes: list[Outcome]
) -> Report:
    verdicts = [finding.verdict(options.strict) for finding in host.values()]
    verdicts += [outcome.verdict_for_run(options.strict) for outcome in outcomes]
    seconds = watch.elapsed()
    return Report(
        version=__version__,
        verdict=worst(verdicts),
        host=model.host_name(),
        started=model.time_stamp(seconds),
        seconds=round(seconds, 3),
        level=options.level,
        seed=options.seed,
        checks=_results(host),
        devices=tuple(_device(outcome, options.strict) for outcome in outcomes),
        kernel=os.uname().release,
        replay=options.replay_command(),
    )
