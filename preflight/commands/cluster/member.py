"""One host's part: its own checks, and then the all-reduces that the leader orders."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

from preflight.checks import ALL_REDUCE
from preflight.checks.interconnect import all_reduce
from preflight.commands.cluster import mailbox as mail
from preflight.commands.cluster.messages import Answer, Cancel, Checked, End, Order, Problem, Ready
from preflight.commands.cluster.settings import Settings
from preflight.commands.fleet.report_text import trimmed
from preflight.core import text
from preflight.core.finding import Finding, failed, warned
from preflight.core.options import Options
from preflight.core.report import Report
from preflight.frameworks import collectives
from preflight.frameworks.collectives import Outcome, Placement, Ranks
from preflight.host import nccl_settings
from preflight.process.stopwatch import Stopwatch
from preflight.runner import session
from preflight.runner.device_result import DeviceResult
from preflight.runner.group_runner import DeviceGroup
from preflight.runner.session import Results
from preflight.runner.worker_pool import WorkerPool


class LeaderLost(Exception):
    """Rank 0 never answered, or stopped answering. The message says which."""


def _fallback_to_tcp(results: Results, team: Ranks, outcome: Outcome) -> Finding | None:
    ports = results.host["rdma"].metrics.get("active_ports_of_host")
    tcp = team.library.tcp_fallback
    if not (tcp and ports and outcome.network == tcp.network):
        return None
    if nccl_settings.setting(tcp.variable).lower() == tcp.network.lower():  # the job asks for TCP
        return None
    has = text.pluralize(int(ports), "active RDMA port")
    summary = f"{team.library.name} uses TCP, though this host has {has}"
    return warned("network-port", summary, tcp.fix)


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
        summary += ", though small messages got through. A wrong MTU does that"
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

    def _all_reduce_here(self, results: Results, devices: list[DeviceResult]) -> Finding:
        group = DeviceGroup(self._pool, [device.target for device in devices], self._options)
        reason = collectives.why_not(group.backend, group.identities, self._settings.hosts > 1)
        if len({device.target.backend for device in devices}) > 1:
            reason = "an all-reduce takes one kind of device"
        if reason:
            return failed("check-unavailable", reason, "Choose other devices with --device.")
        if refusal := group.session.lock():
            return refusal
        team = Ranks(group.backend, group.ordinals, self._options.python, self._context)
        self._team = self._pool.enter_context(contextlib.closing(team))
        started, outcome = time.monotonic(), all_reduce.on_this_host(group, team, self._options)
        if self._settings.hosts > 1 and (fallback := _fallback_to_tcp(results, team, outcome)):
            results.host["nccl-network"] = fallback
        finding = all_reduce.judge(group, team, outcome, self._options)
        return replace(finding, seconds=time.monotonic() - started)

    def check(self) -> Report:
        """Run the gate, then the all-reduce among this host's devices, and tell the leader."""
        options = self._options
        results = session.check_all(
            self._pool, replace(options, skip=options.skip | {ALL_REDUCE.name})
        )
        devices = [device for device in results.devices if device.verdict() == "healthy"]
        if devices and results.verdict() == "healthy":
            finding = self._all_reduce_here(results, devices)
            for device in devices:
                device.findings[ALL_REDUCE.name] = finding
        report = replace(results.report(options, self._context), host=self._settings.name)
        message = Checked(trimmed(report))
        if self._team and results.verdict() == "healthy":  # a warning keeps no host out
            first = devices[0].target
            message = Checked(message.report, first.backend, first.identity.name, len(devices))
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
            return "has gone: the connection to it was lost"
        if self._last_heard is not None:
            silence = self._watch.counted - self._last_heard
            is_silent = silence > mail.max_silence(settings)
            return f"has been silent for {text.duration(round(silence))}" if is_silent else None
        if self._watch.counted > settings.join_seconds:
            why = mailbox.waiting or "it may have been started with fewer --nnodes"
            return f"did not answer within {text.duration(settings.join_seconds)}: {why}"
        return None

    def _obey(self, order: Order, team: Ranks, is_leader_done: Callable[[], bool]) -> None:
        inbox = self._mailbox.for_member

        def is_over() -> bool:
            has_ended = any(isinstance(message, End) for message in inbox.copy())
            return has_ended or is_leader_done() or bool(self._why_leader_is_lost())

        def is_cancelled() -> bool:
            return Cancel(order.round) in inbox.copy() or is_over()

        name, address = f"round {order.round} group {order.group}", self._settings.address
        place = Placement(name, order.first_rank, order.size, order.seed, address)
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
                self._obey(message, self._team, is_leader_done)
            elif message is None:
                if why_lost or self._watch.counted > seconds:
                    raise LeaderLost(why_lost or f"did not finish in {text.duration(seconds)}")
                time.sleep(mail.POLL)
        return None
