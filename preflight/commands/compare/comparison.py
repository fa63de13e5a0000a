"""Runs the command on devices that are reserved and checked, and adds the findings to the run."""

from __future__ import annotations

import contextlib
import os
import random
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from preflight.checks import COMPARE
from preflight.commands import pick, recheck
from preflight.commands.compare import decision, wording
from preflight.commands.compare.decision import Outcome
from preflight.commands.compare.options import CompareOptions
from preflight.commands.compare.runs import Place, Runner, Stopped
from preflight.core import metrics, text
from preflight.core.finding import Finding, failed, most_severe, passed, skipped
from preflight.core.severity import severity
from preflight.host.reservation import Reservation
from preflight.runner.device_runner import check_device
from preflight.runner.device_session import DeviceSession
from preflight.runner.discovery import Target
from preflight.runner.session import Run

_WITNESSES = 3  # a result is blamed with this many devices, so a pass with as many disproves that
_FIX_IN_USE = (
    "Run the comparison again when no other process uses that device. NVML or DCMI must be able "
    "to list the device's processes."
)


class Comparison:
    """Adds the finding `compare` to each device, and to the host if there is no clear answer."""

    def __init__(
        self,
        run: Run,
        own: CompareOptions,
        runner: Runner,
        targets: Sequence[Target],
        reservation: Reservation,
    ) -> None:
        self._run, self._own, self._runner = run, own, runner
        self._targets = {target.id: target for target in targets}
        places = (each for target in targets for each in self._places_on(target, reservation))
        self._places = {place.name: place for place in places}
        self._maybe_shared: set[str] = set()
        self._order = random.Random(run.options.seed)
        self.of_devices: dict[str, list[Finding]] = defaultdict(list)
        self.of_host: list[Finding] = []

    def _places_on(self, target: Target, reservation: Reservation) -> list[Place]:
        variables = {**pick.job_variables([target], self._run.options), **reservation.environment()}
        place = Place(target.id, target.identity.name, variables)
        if target.backend != "cpu":
            return [place]
        return [place._replace(core=core) for core in sorted(os.sched_getaffinity(0))]

    def _first_runs(self) -> dict[str, list[Outcome]]:
        places, width = list(self._places.values()), 1 if self._own.serial else None

        def run(place: Place) -> Outcome | Exception:
            try:
                return self._runner.run(place)
            except (Stopped, OSError) as error:  # raised here, it would count as an interrupt
                return error

        first: dict[str, list[Outcome]] = {name: [] for name in self._places}
        for _ in range(self._own.repeat):
            for place, outcome in zip(places, self._run.context.parallel_map(run, places, width)):
                if isinstance(outcome, Exception):
                    raise outcome
                first[place.name].append(outcome)
        return first

    def _note_other_users(self, place: Place) -> None:
        if place.core is not None or place.name in self._maybe_shared:
            return
        device = DeviceSession(self._run.pool, self._run.options, self._targets[place.device])
        with contextlib.closing(device):
            seen = device.call(lambda worker: Finding("pass", "", in_use=worker.service.in_use()))
        if seen.in_use is not False:
            self._maybe_shared.add(place.name)

    def _run_in_turn(self, names: Sequence[str]) -> list[Outcome]:
        outcomes = [self._runner.run(self._places[name]) for name in names]
        kinds = [each[:2] for each in outcomes]
        usual = max(kinds, key=lambda kind: (kind[0] == "passed", kinds.count(kind)))
        for name, kind in zip(names, kinds):
            if kind != usual:
                self._note_other_users(self._places[name])
        return outcomes

    def _judge_model(self, first: dict[str, list[Outcome]]) -> None:
        conclusion = decision.decide(first, self._run_in_turn, len(self._places), self._order)
        words, compared = (
            wording.Wording(conclusion, first, self._runner),
            wording.what_is_compared(self._own),
        )
        if conclusion.kind not in ("agree", "blamed"):
            self.of_host.append(words.no_blame())
        for name, runs in words.runs.items():
            counts = words.counts(runs)
            if name in conclusion.blamed:
                finding = self._unless_shared(name, words.blame(name), counts)
            elif conclusion.kind in ("agree", "blamed") and not conclusion.odd(runs):
                finding = passed(f"{counts}; compared: {compared}")
            else:
                finding = skipped(counts, expected=True)
            counted = conclusion.alone[name] or runs
            finding = finding.with_metrics(
                **{
                    metrics.DEVICES: min(len(first), _WITNESSES),
                    metrics.RUNS: len(counted),
                    metrics.ODD_RUNS: len(conclusion.odd(counted)),
                }
            )
            self.of_devices[self._places[name].device].append(finding)

    def _unless_shared(self, name: str, blame: Finding, counts: str) -> Finding:
        if name not in self._maybe_shared:
            return blame
        summary = f"{name} is not blamed, since another process may have used it. Otherwise, "
        self.of_host.append(failed("inconclusive", summary + blame.summary, _FIX_IN_USE))
        return skipped(counts, expected=True)

    def _why_nothing_is_compared(self, models: Sequence[Mapping[str, object]]) -> Finding | None:
        if flag := self._runner.found_nothing():
            return failed(
                "inconclusive",
                f"{flag} found nothing in any run",
                wording.NOTHING_FOUND[flag.split()[0]],
            )
        has_results = self._own.match or self._own.output or self._own.torch
        if has_results and self._own.repeat == 1 and any(len(model) == 1 for model in models):
            summary = "a device has no peer and ran only once, so its result cannot be compared"
            return failed(
                "inconclusive", summary, "Raise --repeat, or add devices of the same model."
            )
        return None

    def _compare(self) -> None:
        for place in self._places.values():
            in_use = (each.in_use for each in self._run.results[place.device].findings.values())
            if place.core is None and any(in_use):
                self._maybe_shared.add(place.name)
        models: dict[str, dict[str, list[Outcome]]] = defaultdict(dict)
        for name, runs in self._first_runs().items():
            models[self._places[name].model][name] = runs
        if nothing := self._why_nothing_is_compared(list(models.values())):
            self.of_host.append(nothing)
            return
        for first in models.values():
            self._judge_model(first)
        found = (finding for each in self.of_devices.values() for finding in each)
        if not self.of_host and not any(finding.is_failure for finding in found):
            self.of_host.append(self._agreement(models))

    def _agreement(self, models: Mapping[str, Collection[str]]) -> Finding:
        noun = "device" if all(p.core is None for p in self._places.values()) else "core"
        total = text.pluralize(sum(self._runner.counts.values()), "run")
        summary = f"all {total} on {text.pluralize(len(self._places), noun)} passed and agree"
        summary += f"; compared: {wording.what_is_compared(self._own)}"
        if self._own.torch:
            summary += f" ({self._runner.operators_in_a_run():,} in a run)"
        if lone := [name for names in models.values() if len(names) == 1 for name in names]:
            summary += (
                ". These devices have no peer, so each was compared only with itself: "
                f"{', '.join(lone)}"
            )
        return passed(summary)

    def _check_again(self, target: Target) -> None:
        """The job may have caused an error that only the driver shows, such as an Xid."""
        run = self._run
        again = check_device(run.pool, target, recheck.options_of(run.options)).findings
        known = run.results[target.id].findings
        for name, finding in again.items():
            is_worse = name not in known or severity(finding) > severity(known[name])
            if is_worse and finding.is_failure and not finding.is_temporary:
                known[name] = replace(finding, summary=f"after the runs: {finding.summary}")

    def execute(self, replay: str) -> None:
        try:
            self._compare()
            self._run.context.parallel_map(self._check_again, list(self._targets.values()))
        except Stopped:
            runs = text.pluralize(sum(self._runner.counts.values()), "run")
            cause = self._run.context.stop_cause() or "interrupted"
            fix = "Raise --timeout." if cause == "timeout" else None
            self.of_host.append(failed(cause, f"it was stopped after starting {runs}", fix))
        except OSError as error:
            summary = f"a run could not be started: {error.strerror}"
            fix = (
                "Check that the command can be run, and that the folder for the runs has free "
                "space."
            )
            self.of_host.append(failed("command-failed", summary, fix))

        def merged(findings: list[Finding]) -> Finding:
            # A core without a clear result keeps the CPU from passing.
            unclear = [each for each in findings if each.status != "pass"]
            return replace(most_severe(unclear or findings), data={"replay": replay})

        for device, findings in self.of_devices.items():
            self._run.results[device].findings[COMPARE.name] = merged(findings)
        if self.of_host:
            self._run.findings[COMPARE.name] = merged(self.of_host)
