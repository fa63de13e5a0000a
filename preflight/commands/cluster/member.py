"""One host's part: its own checks, and then the all-reduces that the leader orders."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from preflight.checks import ALL_REDUCE, FABRIC, NCCL_NETWORK, RDMA
from preflight.checks.interconnect import all_reduce
from preflight.commands import pick
from preflight.commands.cluster import mailbox as mail
from preflight.commands.cluster.messages import Answer, Cancel, Checked, End, Order, Problem, Ready
from preflight.commands.cluster.settings import Settings
from preflight.core import text
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.fleet import trimmed
from preflight.core.metrics import DEVICES
from preflight.core.options import Options
from preflight.core.report import Report
from preflight.frameworks import collectives
from preflight.frameworks.collectives import Outcome, Placement, Ranks
from preflight.host import nccl_settings
from preflight.process.stopwatch import Stopwatch
from preflight.runner import session
from preflight.runner.discovery import Target
from preflight.runner.group_runner import DeviceGroup
from preflight.runner.session import Run
from preflight.runner.worker_pool import WorkerPool


class LeaderLost(Exception):
    """Rank 0 never answered, or stopped answering. The message says which."""


def _fallback_to_tcp(run: Run, team: Ranks, outcome: Outcome) -> Finding | None:
    ports = run.host_findings().get(RDMA.name, passed("")).metrics.get("active_ports_of_host")
    tcp = team.library.tcp_fallback
    if not (tcp and ports and outcome.network == tcp.network):
        return None
    if nccl_settings.setting(tcp.variable).lower() == tcp.network.lower():  # the job asks for TCP
        return None
    has = text.pluralize(int(ports), "active RDMA port")
    summary = f"{team.library.name} uses TCP, though this host has {has}"
    return warned("network-port", summary, tcp.fix)


def _devices_that_take_part(run: Run) -> list[Target]:
    """A host that has failed takes no part. A warning keeps no host out."""
    report = run.preview(strict=False)
    healthy = pick.healthy_targets(run, report) if report.ok else []
    return [target for target in run.targets if target in healthy]


def _answer(order: Order, outcome: Outcome, is_cancelled: bool) -> Answer:
    problem: Problem
    if outcome.wrong:
        problem, summary = "wrong", outcome.wrong
    elif outcome.failure:
        problem = "crashed" if outcome.failure.crashed else "failed"
        summary = f"in `{outcome.failure.step}`, {outcome.failure.one_line}"
    elif outcome.unfinished:
        problem, summary = "cancelled" if is_cancelled else "unfinished", outcome.unfinished
    else:
        return Answer(order.round, tuple(outcome.seconds))
    step = outcome.failure.step if outcome.failure else outcome.step
    if step == "summing" and (problem == "unfinished" or "timed out" in summary):
        summary += ", although small messages arrived. A wrong MTU can cause this"
    return Answer(order.round, (), problem, summary)


class Member:
    """It keeps the locks of its devices, and their processes, until the pool is closed."""

    def __init__(
        self, pool: WorkerPool, options: Options, settings: Settings, mailbox: mail.Mailbox
    ) -> None:
        self._pool = pool
        self._context = pool.context
        self._options = options
        self._settings = settings
        self._mailbox = mailbox
        self._team: Ranks | None = None
        self._watch = Stopwatch()
        self._last_heard: float | None = None

    def _all_reduce_here(self, run: Run, targets: list[Target]) -> Finding:
        group = DeviceGroup(self._pool, targets, self._options)
        reason = collectives.why_not(group.backend, group.identities, self._settings.hosts > 1)
        if len({target.backend for target in targets}) > 1:
            reason = "an all-reduce needs devices of only one kind"
        if reason:
            return failed("check-unavailable", reason, "Choose other devices with --device.")
        if refusal := group.session.lock():
            return refusal
        team = Ranks(group.backend, group.ordinals, self._options.python, self._context)
        self._team = self._pool.enter_context(contextlib.closing(team))
        started, outcome = time.monotonic(), all_reduce.on_this_host(group, team, self._options)
        if self._settings.hosts > 1 and (fallback := _fallback_to_tcp(run, team, outcome)):
            run.findings[NCCL_NETWORK.name] = fallback
        finding = all_reduce.judge(group, team, outcome, self._options)
        return replace(finding, seconds=time.monotonic() - started)

    def _check_devices(self, run: Run) -> Sequence[Target]:
        """Check as the gate does, and then all-reduce among this host's devices."""
        session.check_every_device(run)
        if targets := _devices_that_take_part(run):
            finding = self._all_reduce_here(run, targets).with_metrics(**{DEVICES: len(targets)})
            for target in targets:
                run.results[target.id].findings[ALL_REDUCE.name] = finding
        return ()

    def check(self) -> Report:
        """Check this host, and tell the leader."""
        run = Run(self._pool, replace(self._options, skip=self._options.skip | {ALL_REDUCE.name}))
        report = replace(run.execute(self._check_devices), host=self._settings.name)
        message = Checked(trimmed(report))
        if self._team and (targets := _devices_that_take_part(run)):
            first = targets[0]
            fabric = run.results[first.id].findings.get(FABRIC.name)
            domain = fabric.subject if fabric and not fabric.is_failure else None
            devices = (first.backend, first.identity.name, len(targets))
            starved = collectives.why_starved(len(targets))
            message = Checked(message.report, *devices, domain or "", starved or "")
            if self._settings.hosts > 1:
                self._team.start()  # if the ranks were ended, or round 1 would have to wait
        self._mailbox.to_leader(message)
        return report

    def _why_leader_is_lost(self) -> str | None:
        """Call this at least once a tick."""
        settings, mailbox = self._settings, self._mailbox
        if not settings.rank:
            return None
        self._watch.advance()
        if 0 in mailbox.heard:
            mailbox.heard.clear()
            self._last_heard = self._watch.counted
        if mailbox.relay.failure:
            return "is unreachable: the connection to it was lost"
        if self._last_heard is not None:
            silence = self._watch.counted - self._last_heard
            is_silent = silence > mail.max_silence(settings)
            return f"has been silent for {text.duration(round(silence))}" if is_silent else None
        if self._watch.counted > settings.options.join_timeout:
            why = mailbox.waiting or "it may have been started with fewer --nnodes"
            return f"did not answer within {text.duration(settings.options.join_timeout)}: {why}"
        return None

    def _run_order(self, order: Order, team: Ranks, is_leader_done: Callable[[], bool]) -> None:
        inbox = self._mailbox.for_member

        def is_over() -> bool:
            has_ended = any(isinstance(message, End) for message in inbox.copy())
            return has_ended or is_leader_done() or bool(self._why_leader_is_lost())

        def is_cancelled() -> bool:
            return Cancel(order.round) in inbox.copy() or is_over()

        name, address = f"round {order.round} group {order.group}", self._settings.address
        environment = team.library.pair_environment if order.round > 1 else {}
        place = Placement(name, order.first_rank, order.size, order.seed, address, environment)
        outcome = team.all_reduce(place, order.seconds, is_cancelled)
        if self._context.remaining():
            self._mailbox.to_leader(_answer(order, outcome, is_cancelled()))
            team.start(is_over)
            self._mailbox.to_leader(Ready())

    def follow_orders(self, is_leader_done: Callable[[], bool], seconds: float) -> End | None:
        """Take part until the end. Returns None if this host was stopped, or is rank 0."""
        inbox = self._mailbox.for_member
        while self._context.remaining() and not is_leader_done():
            self._context.waiting["cluster:"] = "waiting for the other hosts"
            why_lost = self._why_leader_is_lost()
            message = inbox.popleft() if inbox else None
            if isinstance(message, End):
                return message
            if isinstance(message, Order) and self._team:
                self._context.waiting["cluster:"] = f"round {message.round}"
                self._run_order(message, self._team, is_leader_done)
            elif message is None:
                if why_lost or self._watch.counted > seconds:
                    raise LeaderLost(why_lost or f"did not finish in {text.duration(seconds)}")
                time.sleep(mail.POLL)
        has_no_answer = self._settings.rank > 0 and self._last_heard is None
        if has_no_answer and self._mailbox.waiting and self._context.stop_cause() == "timeout":
            raise LeaderLost(f"did not answer before --timeout expired: {self._mailbox.waiting}")
        return None
