"""A run with no fault, which has to pass, and then each fault on each device."""

from __future__ import annotations

from typing import Literal, NamedTuple

from preflight.core.causes import EXIT_CODES
from preflight.core.finding import Finding
from preflight.core.options import Options
from preflight.core.report import Report
from preflight.core.selftest import FAULTS, Fault
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.runner import peer_comparison, selection, session
from preflight.runner.device_runner import examine
from preflight.runner.device_session import DeviceSession
from preflight.runner.discovery import Target
from preflight.runner.worker_pool import WorkerPool

CHECKS = ["init", "free-memory", *(fault.check for fault in FAULTS.values() if fault.check)]


class Trial(NamedTuple):
    device: str
    fault: str
    planted: str | None
    result: Literal["caught", "missed", "skipped", "unfinished"]
    check: str
    cause: str | None
    summary: str


class Selftest(NamedTuple):
    control: Report
    trials: list[Trial]

    def count(self, result: str) -> int:
        return sum(trial.result == result for trial in self.trials)

    @property
    def exit_code(self) -> int:
        is_in_doubt = self.count("missed") or self.count("unfinished")
        return self.control.exit_code or (EXIT_CODES["error"] if is_in_doubt else 0)


def is_caught(fault: Fault, finding: Finding) -> bool:
    """With the right cause, and at the right place."""
    own_call = str(finding.data.get("call")).startswith("the planted")
    return finding.cause in fault.causes and bool(finding.data.get("located", own_call))


def _result(fault: Fault, finding: Finding) -> Literal["caught", "missed", "skipped"]:
    if not finding.ran and finding.verdict() == "healthy":
        return "skipped"
    return "caught" if is_caught(fault, finding) else "missed"


def _trials(pool: WorkerPool, target: Target, options: Options) -> list[Trial]:
    device, trials = DeviceSession(pool, target), []
    for name, fault in FAULTS.items():
        finding = device.ask("plant", name, options)
        trials.append(
            Trial(
                target.id,
                fault.about,
                finding.data.get("planted"),
                _result(fault, finding) if pool.context.remaining() else "unfinished",
                fault.check or "the supervisor",
                finding.cause,
                finding.summary,
            )
        )
    device.close()
    return trials


def run(options: Options, launcher: Launcher, context: RunContext) -> Selftest:
    with WorkerPool(launcher, context) as pool:
        targets, discovered = selection.select(pool, options)
        outcomes = context.parallel_map(lambda target: examine(pool, target, options), targets)
        peer_comparison.judge_by_peers(outcomes)
        sound = [outcome.target for outcome in outcomes if outcome.verdict() == "healthy"]
        trials = context.parallel_map(lambda target: _trials(pool, target, options), sound)
    control = session.assemble(options, context, discovered, outcomes)
    return Selftest(control, [trial for each in trials for trial in each])
