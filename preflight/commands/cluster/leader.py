"""Rank 0's part: order the rounds, gather the answers, and make every host's report."""

from __future__ import annotations

import logging
import resource
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Literal

from preflight.checks import CLUSTER
from preflight.commands.cluster import blame, rounds
from preflight.commands.cluster.evidence import Evidence, Trial
from preflight.commands.cluster.mailbox import Mailbox
from preflight.commands.cluster.messages import PROBLEMS, Cancel, End, Order
from preflight.commands.cluster.roster import Host, Roster
from preflight.commands.cluster.settings import Settings
from preflight.config import overrides
from preflight.core import limits, text, verdict
from preflight.core.finding import Finding, failed, skipped
from preflight.core.options import Options
from preflight.core.report import AllReduce, CheckResult, Report, error_report, with_checks
from preflight.frameworks import collectives
from preflight.frameworks.collectives import LEAVE_SECONDS
from preflight.process.run_context import RunContext

# For a host's own checks, in addition to --wait and --duration. Each call also has a deadline.
_GATE_SECONDS = 1200.0
_GRACE = 60.0  # for a host to end its ranks, and say so
_ANSWER_GRACE = LEAVE_SECONDS + _GRACE
_RANKS_PER_SECOND = 20  # NCCL has taken minutes to start on thousands of GPUs
_GOODBYE_SECONDS = 5.0
_FILES_OF_THE_STORE = 64  # in addition to one for each connection
_FIX_SKIPPED = "Run again when the devices are free, or omit --min-bandwidth."
_log = logging.getLogger(__name__)


def _gate_seconds(options: Options, settings: Settings) -> float:
    load = options.duration if options.level == "deep" else 0
    return settings.options.join_timeout + _GATE_SECONDS + options.wait + load


def _round_seconds(settings: Settings, library: collectives.Library, ranks: int) -> float:
    seconds = settings.options.round_timeout or library.seconds
    return seconds + ranks // _RANKS_PER_SECOND


def _ready_seconds(library: collectives.Library) -> float:
    return library.restart_seconds + limits.IMPORT_DEADLINE.value + _GRACE


def longest_run(options: Options, settings: Settings) -> float:
    """Return a time in which any run ends, for hosts of up to 64 devices."""
    each = max(
        _ready_seconds(library) + _round_seconds(settings, library, 2 * 64) + _ANSWER_GRACE
        for library in collectives.LIBRARIES.values()
    )
    together = 64 * settings.hosts / _RANKS_PER_SECOND
    return _gate_seconds(options, settings) + together + rounds.MAX_ROUNDS * each


def with_check(report: Report, check: CheckResult | None, ran: Iterable[AllReduce] = ()) -> Report:
    """Add what the cluster found to a host's own report."""
    report = replace(with_checks(report, check) if check else report, all_reduces=tuple(ran))
    return verdict.judge(overrides.apply(report))


def empty_report(host: str, started: str = "") -> Report:
    """Make the report of a host that ran no check. The caller adds the finding that says why."""
    return replace(error_report(host, CLUSTER.name, "internal", "", started), checks=())


def is_lost(report: Report) -> bool:
    """Tell whether rank 0 found this host unreachable."""
    return any(
        check.name == CLUSTER.name and check.cause == "unreachable" for check in report.checks
    )


class Leader:
    """It runs in its own thread, at the same time as rank 0's member."""

    def __init__(
        self, options: Options, settings: Settings, mailbox: Mailbox, context: RunContext
    ) -> None:
        self._options = options
        self._settings = settings
        self._mailbox = mailbox
        self._context = context
        self._roster = Roster(settings, mailbox, context.remaining())
        self._hosts = self._roster.hosts
        self._ranks: dict[int, int] = {}  # how many each host has, of those that take part
        self._kinds: dict[int, str] = {}
        self._library = collectives.LIBRARIES["cpu"]
        self._trials: list[Trial] = []
        self._endings: dict[int, End] = {}

    def _may_go_on(self) -> bool:
        return bool(self._context.remaining()) and not self._mailbox.relay.failure

    def _wait(
        self,
        hosts: Iterable[Host],
        is_done: Callable[[Host], object],
        seconds: float,
        may_go_on: Callable[[], bool] | None = None,
    ) -> None:
        for host in self._roster.wait(hosts, is_done, seconds, may_go_on or self._may_go_on):
            summary = f"it hung during {self._roster.stage}, for over {text.duration(seconds)}"
            host.lost = failed(
                "unreachable", summary, "Read that host's kernel log (`sudo dmesg`)."
            )

    def _admit(self) -> None:
        """Wait for every host's own checks, and choose the hosts that can work together."""
        self._wait(self._hosts, lambda h: h.checked, _gate_seconds(self._options, self._settings))
        fit = {
            h.rank: h.checked for h in self._hosts if h.checked and h.checked.ranks and not h.lost
        }
        backends = Counter(checked.backend for checked in fit.values())
        usual = max(collectives.LIBRARIES, key=backends.__getitem__)
        self._library = collectives.LIBRARIES[usual]
        for rank, checked in fit.items():
            if checked.backend == usual:
                self._ranks[rank] = checked.ranks
                self._kinds[rank] = f"{checked.ranks} {checked.model}"
            else:
                summary = f"it has {checked.backend:.40} devices, while most hosts have {usual}"
                fix = "Give every host the same --device."
                self._hosts[rank].lost = failed("no-device", summary, fix)

    def _evidence(self) -> Evidence:
        lost = {host.rank for host in self._hosts if host.lost}
        share, minimum = self._library.min_share.value, self._settings.options.min_bandwidth or 0
        checked = {host.rank: host.checked for host in self._hosts if host.checked}
        domains = {rank: each.domain for rank, each in checked.items() if each.domain}
        starved = {
            rank: text.clip(each.starved, 80) for rank, each in checked.items() if each.starved
        }
        return Evidence(self._kinds, self._trials, lost, share, minimum, domains, starved)

    def _size(self, group: rounds.Group) -> int:
        return sum(self._ranks[rank] for rank in group)

    def _trial(self, number: int, group: rounds.Group) -> Trial:
        hosts = sorted((self._hosts[rank] for rank in group), key=lambda host: host.answered_at)
        answers = [(host, host.answer) for host in hosts if host.answer]
        problems = [(host, answer) for host, answer in answers if answer.problem]
        if not problems and len(answers) == len(group):
            seconds = [max(times) for times in zip(*(answer.seconds for _, answer in answers))]
            rate = collectives.bus_gb_per_s(self._library.nbytes, self._size(group), seconds)
            return Trial(number, group, rate)
        if not problems:
            return Trial(number, group, None, "cancelled", "a host was lost")
        host, first = min(problems, key=lambda each: PROBLEMS.index(each[1].problem))
        summary = f"on {host.name}, {text.clip(first.summary, 500)}"
        return Trial(number, group, None, first.problem, summary)

    def _run_round(self, number: int, groups: list[rounds.Group]) -> None:
        """Run one round. When a host fails, the all-reduce of its group is cancelled."""
        hosts = [self._hosts[rank] for group in groups for rank in group]
        self._wait(hosts, lambda host: host.is_ready, _ready_seconds(self._library))
        self._roster.stage = f"round {number}"
        seconds = _round_seconds(self._settings, self._library, max(map(self._size, groups)))
        for index, group in enumerate(groups):
            first_rank, size = 0, self._size(group)
            for rank in group:
                self._hosts[rank].answer, self._hosts[rank].is_ready = None, False
                order = Order(number, index, first_rank, size, self._options.seed + number, seconds)
                self._mailbox.to_member(rank, order)
                first_rank += self._ranks[rank]
        running = set(groups)

        def has_failed(host: Host) -> bool:
            return bool(host.lost or (host.answer and host.answer.problem in ("crashed", "failed")))

        def cancel_failed_groups() -> bool:
            for group in list(running):
                if any(has_failed(self._hosts[rank]) for rank in group):
                    running.remove(group)
                    for rank in group:
                        self._mailbox.to_member(rank, Cancel(number))
            return self._may_go_on()

        self._wait(hosts, lambda host: host.answer, seconds + _ANSWER_GRACE, cancel_failed_groups)
        if self._may_go_on():
            trials = [self._trial(number, group) for group in groups]
            self._trials += trials
            _log.debug("round %d: %s", number, trials)

    def _too_few_files(self) -> Finding | None:
        """Every host and every rank has a connection to the store."""
        needed = self._settings.hosts + sum(self._ranks.values()) + _FILES_OF_THE_STORE
        if not 0 <= (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[1]) < needed:
            return None
        summary = f"rank 0 needs {needed} open files for this many ranks, and its limit is {limit}"
        return failed(
            "network-setup", summary, "Raise the hard limit on the host of rank 0 (ulimit -Hn)."
        )

    def _rank_0_isolated(self) -> Finding | None:
        """If no host reaches rank 0, the network of rank 0 may be at fault."""
        others = self._hosts[1:]
        silent = [host.lost for host in others if host.lost and host.lost.cause == "unreachable"]
        if not silent or any(map(self._roster.is_responsive, others)):
            return None
        if len(others) == 1:
            summary = f"rank 0 has no contact with {others[0].name}: {silent[0].summary}"
            summary += ". With only two hosts, the faulty one is unknown"
            return failed("inconclusive", summary, silent[0].fix)
        summary = f"no other host reaches rank 0 at {self._settings.address}"
        fix = "Check that address, the firewall for that port, and the network of rank 0."
        return failed("network-setup", summary, fix)

    def _interruption(self) -> Finding:
        if failure := self._mailbox.relay.failure:
            why = f"its rendezvous store failed: {failure.one_line}"
        elif self._context.stop_cause() == "timeout":
            why = "--timeout expired"
        else:
            why = "it was stopped"
        summary = f"rank 0 ended the run during {self._roster.stage}, since {why}"
        return failed("interrupted", summary)

    def _findings(self, evidence: Evidence, is_finished: bool) -> dict[int, Finding]:
        """Return the findings by rank. A host that has not reported its own checks gets one."""
        hosts, ranks = self._hosts, range(self._settings.hosts)
        if len(hosts) == 1 and hosts[0].checked and not evidence.min_bandwidth:
            return {0: skipped("there is no other host")}
        if shared := self._too_few_files() or self._rank_0_isolated():
            return dict.fromkeys(ranks, shared)
        variable = self._library.interface_variable
        found = blame.judge(evidence, lambda rank: hosts[rank].name, variable)
        if not is_finished:
            blamed = {rank: found[rank] for rank in found if evidence.is_broken(rank)}
            found = {**dict.fromkeys(ranks, self._interruption()), **blamed}
        elif evidence.min_bandwidth and not evidence.hosts:
            summary = "no host could take part in an all-reduce, so the bandwidth was not measured"
            for host in hosts:
                if host.checked and host.checked.report.ok:  # its devices were skipped as busy
                    found[host.rank] = failed("inconclusive", summary, _FIX_SKIPPED)
        return {**found, **{host.rank: host.lost for host in hosts if host.lost}}

    def _record_of(self, trial: Trial, evidence: Evidence) -> AllReduce:
        result: Literal["exact", "slow", "wrong", "failed"]
        if trial.problem:
            result = "wrong" if trial.problem == "wrong" else "failed"
        else:
            result = (
                "slow" if evidence.is_slow(trial) or evidence.is_under_minimum(trial) else "exact"
            )
        count, size = len(trial.hosts), self._size(trial.hosts)
        pair = tuple(self._hosts[rank].name for rank in trial.hosts) if count == 2 else ()
        return AllReduce(trial.round, count, size, pair, result, trial.gb_per_s)

    def run(self) -> list[Report]:
        """Run all rounds, and return the report of each host by rank."""
        self._admit()
        number = 0
        can_start = not self._too_few_files()
        while can_start and self._may_go_on() and (groups := rounds.next_round(self._evidence())):
            number += 1
            self._run_round(number, groups)
        evidence = self._evidence()
        findings = self._findings(evidence, self._may_go_on())
        ran: dict[int, list[AllReduce]] = {host.rank: [] for host in self._hosts}
        for trial in self._trials:
            record = self._record_of(trial, evidence)
            for rank in trial.hosts:
                ran[rank].append(record)
        reports = []
        for host in self._hosts:
            check = findings[host.rank].result(CLUSTER.name) if host.rank in findings else None
            self._endings[host.rank] = End(0, check, tuple(ran[host.rank]))
            own = host.checked.report if host.checked else empty_report(host.name)
            reports.append(with_check(replace(own, host=host.name), check, ran[host.rank]))
        return reports

    def ending_of(self, rank: int, code: int) -> End:
        return End(code, self._endings[rank].check, self._endings[rank].all_reduces)

    def dismiss(self, code: int) -> None:
        """Give every host the exit code, and keep the store open until they have it."""
        for host in self._hosts[1:]:
            self._mailbox.to_member(host.rank, self.ending_of(host.rank, code))
            if host.lost and host.lost.cause != "unreachable":  # it was left out, but is there
                host.lost = None
        present = (host for host in self._hosts[1:] if host.has_joined)
        seconds = _GOODBYE_SECONDS + self._settings.hosts / 100
        self._roster.wait(
            present, lambda h: h.has_left, seconds, lambda: not self._mailbox.relay.failure
        )
