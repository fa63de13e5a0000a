"""One host's run of `cluster`, from its options to its exit code."""

from __future__ import annotations

import contextlib
import contextvars
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from preflight import __version__
from preflight.checks import ALL_REDUCE, CLUSTER
from preflight.commands.cluster import mailbox as mail
from preflight.commands.cluster.leader import Leader, empty_report, longest_run, with_check
from preflight.commands.cluster.member import LeaderLost, Member
from preflight.commands.cluster.messages import Goodbye, Hello
from preflight.commands.cluster.settings import Settings
from preflight.config import merge as config
from preflight.core import limits, text
from preflight.core import options as option_rows
from preflight.core.errors import UsageError
from preflight.core.finding import Finding, failed
from preflight.core.options import Options
from preflight.core.report import Report, time_stamp
from preflight.frameworks import install
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.process.stopwatch import Stopwatch
from preflight.runner import plan
from preflight.runner.worker_pool import WorkerPool

_FLUSH_SECONDS = 0.5  # for the relay to pass on a last message

Publish = Callable[[list[Report]], int]  # shows all hosts' reports, and returns the exit code


class Ending(NamedTuple):
    """How the run ended for this host."""

    code: int
    report: Report  # its own, with what the cluster found about it
    failure: Finding | None = None  # why it has no verdict from rank 0


def validate(options: Options) -> None:
    """Refuse the options of a run with which no all-reduce is possible."""
    if options.level == "passive":
        raise UsageError(
            "the level passive runs nothing on a device, so use `fleet` instead", "--level"
        )
    if ALL_REDUCE.name in options.skip:
        raise UsageError("to check hosts without an all-reduce, use `fleet`", "--skip")
    if not any(check.scope in ("device", "framework") for check in plan.planned(options)):
        raise UsageError("a host has to check its devices first; name init too", "--only")


def make_options(given: Mapping[str, object]) -> Options:
    """Parse the options of a run. Here `--python` does not need `--framework`."""
    of_run = {name: value for name, value in given.items() if name in option_rows.ROWS}
    of_run, policy = config.load(of_run)
    with plan.naming_files(of_run, policy):
        python = option_rows.parse(of_run).python
    if "framework" not in of_run:
        of_run.pop("python", None)
    validate(options := plan.options_of(of_run, policy))
    return replace(options, python=python, spans_hosts=True)


def _why_not_started(
    mailbox: mail.Mailbox, options: Options, settings: Settings, context: RunContext
) -> Finding | None:
    """Wait until torch is imported, and on rank 0 until the store listens."""
    watch, context.waiting["cluster:"] = Stopwatch(), "importing torch"
    while not (mailbox.is_ready or mailbox.relay.failure):
        if context.stop_cause() or watch.counted > limits.IMPORT_DEADLINE.value:
            summary = f"torch was not imported after {text.duration(round(watch.counted))}"
            return failed(context.stop_cause() or "timeout", summary)
        time.sleep(mail.POLL)
        watch.advance()
    del context.waiting["cluster:"]
    if mailbox.is_ready or not (failure := mailbox.relay.failure):
        return None
    if failure.step == "listen":
        summary = f"rank 0 cannot listen on port {settings.address.port}: {failure.one_line}"
        return failed("network-setup", summary, "Choose another port with --rendezvous.")
    if failure.step == "version":
        summary = f"cluster needs PyTorch 2.3 or newer: {failure.one_line.partition(': ')[2]}"
        fix = "Upgrade PyTorch, or use the Python of another environment for this check."
        return failed("framework-failed", summary, fix)
    backend = options.device.backends()[0]
    fix = install.for_missing_module("torch", backend, None, options.python, failure.message)
    return failed("library-missing", f"cluster needs PyTorch: {failure.one_line}", fix)


def _without_verdict(report: Report, failure: Finding) -> Ending:
    report = with_check(report, failure.result(CLUSTER.name))
    return Ending(report.exit_code, report, failure)


def _lead(leader: Leader, member: Member, context: RunContext, publish: Publish) -> Ending:
    with ThreadPoolExecutor(1) as thread:
        leading = thread.submit(contextvars.copy_context().run, leader.run)
        try:
            report = member.check()
            member.follow_orders(leading.done, float("inf"))
        except BaseException:
            context.interrupted = True
            raise
        reports = leading.result()
    context.waiting.clear()
    # The report comes first, since a launcher may end all hosts once one has exited with an error.
    leader.dismiss(code := publish(reports))
    end = leader.ending_of(0, code)
    return Ending(code, with_check(report, end.check, end.all_reduces))


def _follow(member: Member, options: Options, settings: Settings, context: RunContext) -> Ending:
    report = member.check()
    try:
        end = member.follow_orders(lambda: False, longest_run(options, settings))
    except LeaderLost as lost:
        who = f"rank 0 ({settings.names[0]})" if settings.names else "rank 0"
        fix = "Check that host, and that this one can reach it."
        return _without_verdict(
            report, failed("inconclusive", f"{who} at {settings.address} {lost}", fix)
        )
    if end is None:
        why = "--timeout expired" if context.stop_cause() == "timeout" else "it was stopped"
        return _without_verdict(report, failed("interrupted", f"this host left early, since {why}"))
    return Ending(end.code, with_check(report, end.check, end.all_reduces))


def run(
    options: Options, settings: Settings, launcher: Launcher, context: RunContext, publish: Publish
) -> Ending:
    """Take part in the run. Only rank 0 calls `publish`."""
    changed = limits.in_force(options.policy.limits)
    with changed, contextlib.closing(mail.Mailbox(settings, options.python)) as mailbox:
        if failure := _why_not_started(mailbox, options, settings, context):
            return _without_verdict(empty_report(settings.name, time_stamp()), failure)
        mailbox.to_leader(Hello(settings.name, settings.hosts, __version__))
        with WorkerPool(launcher, context) as pool:
            member = Member(pool, options, settings, mailbox)
            if not settings.rank:
                return _lead(Leader(options, settings, mailbox, context), member, context, publish)
            ending = _follow(member, options, settings, context)
            mailbox.to_leader(Goodbye())
            time.sleep(_FLUSH_SECONDS)
            return ending
