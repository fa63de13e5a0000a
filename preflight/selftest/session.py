"""A run with no fault, which has to pass, and then each fault on each device."""

from __future__ import annotations

from typing import Literal, NamedTuple

from preflight.causes import EXIT_CODES
from preflight.finding import Finding
from preflight.model import Report
from preflight.options import Options
from preflight.process.launcher import Launcher
from preflight.process.watch import Watch
from preflight.run import blame, selection, session
from preflight.run.crew import Crew
from preflight.run.discovery import Target
from preflight.run.examine import examine
from preflight.run.supervised import SupervisedDevice
from preflight.selftest import FAULTS, Fault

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


def _trials(crew: Crew, target: Target, options: Options) -> list[Trial]:
    device, trials = SupervisedDevice(crew, target), []
    for name, fault in FAULTS.items():
        finding = device.ask("plant", name, options)
        trials.append(
            Trial(
                target.id,
                fault.about,
                finding.data.get("planted"),
                _result(fault, finding) if crew.watch.remaining() else "unfinished",
                fault.check or "the supervisor",
                finding.cause,
                finding.summary,
            )
        )
    device.close()
    return trials


def run(options: Options, launcher: Launcher, watch: Watch) -> Selftest:
    with Crew(launcher, watch) as crew:
        targets, discovered = selection.select(crew, options)
        outcomes = watch.each(lambda target: examine(crew, target, options), targets)
        blame.judge_by_peers(outcomes)
        sound = [outcome.target for outcome in outcomes if outcome.verdict() == "healthy"]
        trials = watch.each(lambda target: _trials(crew, target, options), sound)
    control = session.assemble(options, watch, discovered, outcomes)
    return Selftest(control, [trial for each in trials for trial in each])
