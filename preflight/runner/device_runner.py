"""Runs the checks on one device, in the order that does least harm."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace

from preflight.checks import CHECKS, Check
from preflight.core.causes import Verdict, worst
from preflight.core.errors import ContextNeeded
from preflight.core.finding import Finding, failed, passed, severity, skipped
from preflight.core.options import Options
from preflight.process.worker import Worker
from preflight.runner.device_session import DeviceSession
from preflight.runner.discovery import Target
from preflight.runner.soak import Soak
from preflight.runner.worker_pool import WorkerPool

_WAIT_POLL = 1.0


@dataclass
class DeviceResult:
    target: Target
    findings: dict[str, Finding] = field(default_factory=dict)
    skip_reason: str | None = None  # why `--on-busy skip` left it alone
    halted: bool = False  # nothing more should be tried on it
    labels: dict[str, str | None] = field(default_factory=dict)

    @property
    def probed(self) -> bool:
        ran = (name for name, finding in self.findings.items() if finding.ran)
        return not self.skip_reason and any(name in CHECKS and CHECKS[name].probes for name in ran)

    def verdict(self, strict: bool = False) -> Verdict:
        return worst([self.verdict_for_run(strict), "busy" if self.skip_reason else "healthy"])

    def may_pass_later(self) -> bool:
        failing = {f.cause for f in self.findings.values() if f.verdict() != "healthy"}
        return self.verdict() == "busy" or failing == {"fabric-not-ready"}

    def verdict_for_run(self, strict: bool) -> Verdict:
        return worst(
            finding.verdict(strict)
            for finding in self.findings.values()
            if not (self.skip_reason and finding.cause == "device-occupied")
        )


def examine(pool: WorkerPool, target: Target, options: Options) -> DeviceResult:
    context = pool.context
    end = time.monotonic() + options.wait
    while True:
        started = time.monotonic()
        result = _Examination(pool, target, options).run()
        pause = min(_WAIT_POLL, end - time.monotonic())
        # Giving up before --timeout does keeps the diagnosis: busy says more than timeout.
        no_room = context.remaining() < pause + 2 * (time.monotonic() - started) + _WAIT_POLL
        if not result.may_pass_later() or pause <= 0 or no_room:
            return result
        context.pause(target.id, "waiting for it to drain", pause)
        if not context.remaining():
            return result


def _release(worker: Worker) -> Finding:
    worker.call("release")
    return passed("released")


def _look_for_users(worker: Worker) -> Finding:
    return Finding("pass", "", in_use=worker.call("in_use"))


class _Examination:
    def __init__(self, pool: WorkerPool, target: Target, options: Options) -> None:
        self._options = options
        self._context = pool.context
        self._device = DeviceSession(pool, target)
        self._result = DeviceResult(target)
        self._findings = self._result.findings
        self._plan = [check for check in options.plan() if not check.on_host]
        self._halted: str | None = None  # the reason to try nothing more

    def run(self) -> DeviceResult:
        if failure := self._result.target.failure:
            self._record("init", replace(failure, halts=True, ran=False))
        self._read_labels()
        # What needs no context comes first, so that a busy device is never touched.
        deferred = [check for check in self._plan if not check.probes and not self._passive(check)]
        probes = [check for check in self._plan if check.probes and check.scope == "device"]
        if self._options.skip_busy and not self._halted:
            self._excuse_if_used()
        self._halted = self._halted or self._unfit()
        if self._options.level != "passive":
            self._probe([*probes[:1], *deferred, *probes[1:]])
            self._try_frameworks()
        if not self._device.close():
            summary = "the worker cannot be killed, so it is stuck in the driver"
            self._record("release", failed("hang", summary))
        self._account_for_the_rest()
        self._result.halted = bool(self._halted)
        return self._result

    def _read_labels(self) -> None:
        """First, since a device that fails a check may not answer afterwards."""
        if self._halted:
            return
        finding = self._device.ask("labels", only_warns=True)
        if finding.status == "pass":
            self._result.labels = finding.data
        elif finding.status != "skip":
            # A failure here is the driver's or the lock's, and the first check would have met it.
            is_own = finding.status == "warn" or not self._plan
            self._record("labels" if is_own else self._first_check().name, finding)

    def _first_check(self) -> Check:
        return min(self._plan, key=lambda check: check.probes)

    def _ask(self, check: Check, options: Options, with_context: bool) -> Finding:
        request = ("check_device", check.name, options, with_context)
        return self._device.ask(*request, only_warns=check.only_warns)

    def _passive(self, check: Check) -> bool:
        """Returns False if the check has to wait for a context."""
        try:
            self._run(check, with_context=False)
        except ContextNeeded as reason:
            self._findings[check.name] = skipped(f"cannot be read without a context: {reason}")
            return False
        return True

    def _run(self, check: Check, with_context: bool) -> None:
        if not self._halted:
            self._record(check.name, self._ask(check, self._options, with_context))

    def _record(self, name: str, finding: Finding) -> None:
        self._findings[name] = finding
        if finding.halts or (name == "init" and finding.verdict() != "healthy"):
            self._halted = f"not run, since {name} found {finding.cause}"
        if self._options.skip_busy and finding.cause == "device-occupied":
            self._excuse("the device is in use")

    def _excuse(self, why: str) -> None:
        self._result.skip_reason = f"--on-busy skip: {why}"

    def _excuse_if_used(self) -> None:
        if self._device.in_use is None and not self._result.skip_reason:
            look = self._device.attempt(_look_for_users)
            if look.verdict() != "healthy":
                self._record("free-memory", look)
                return
        if self._device.in_use is not False and not self._result.skip_reason:
            known = self._device.in_use
            self._excuse("the device is in use" if known else "who uses the device cannot be seen")

    def _unfit(self) -> str | None:
        if self._result.skip_reason:
            return self._result.skip_reason
        for name, finding in self._findings.items():
            if finding.verdict() == "busy" or finding.cause == "fabric-not-ready":
                return f"not run, since {name} found {finding.cause}"
        return None

    def _probe(self, checks: list[Check]) -> None:
        if self._halted or not checks:
            return
        for check in checks:
            self._run(check, with_context=True)
            self._halted = self._halted or self._unfit()
        self._read_again()
        if self._options.level == "deep" and self._may_go_on():
            self._soak([check for check in checks if check.probes])
        if not self._halted:
            released = self._device.attempt(_release)
            if released.verdict() != "healthy":
                self._record("release", released)

    def _may_go_on(self) -> bool:
        return not self._halted and self._result.verdict() == "healthy"

    def _repeat(self, check: Check, options: Options, when: str) -> Finding:
        """Keeps the graver finding, so that nothing is ever retried into a pass."""
        finding = self._ask(check, options, True)
        if finding.cause == "interrupted" and options.level == "deep":
            self._record("soak", finding)  # what the check found before still stands
        elif severity(finding) > severity(self._findings[check.name]):
            self._record(check.name, replace(finding, summary=f"{when}: {finding.summary}"))
        elif not check.probes and finding.status == self._findings[check.name].status == "pass":
            self._record(check.name, finding)  # a reading after the load says more than an idle one
        return finding

    def _read_again(self) -> list[Finding]:
        """Some errors are counted only under load."""
        due = (c for c in self._plan if c.again and self._options.reaches(c.again))
        return [
            self._repeat(check, self._options, "after the load")
            for check in due
            if not self._halted and self._findings[check.name].ran
        ]

    def _soak(self, checks: list[Check]) -> None:
        soak = Soak(self._context, self._options)
        for options in soak.rounds(self._may_go_on):
            when = f"in round {soak.round}, with seed {options.seed}"
            for check in checks:
                if self._may_go_on() and self._findings[check.name].ran:
                    self._repeat(check, options, when)
                    if check.level != "quick" or check is checks[-1]:  # after each real load
                        soak.note(self._read_again())
        self._findings["soak"] = soak.finding(self._findings.get("soak"))

    def _try_frameworks(self) -> None:
        """After our own context is gone, since a device may admit only one."""
        target = self._result.target
        for check in self._plan:
            if check.scope == "framework" and not self._halted:
                finding = self._device.ask(
                    "check_framework", check.name, target.backend, target.identity, self._options
                )
                self._findings[check.name] = finding

    def _account_for_the_rest(self) -> None:
        """List every check in order, and fail those that had to run but could not."""
        options, findings = self._options, self._findings
        if not self._halted:
            required = {*options.only, *options.frameworks}
            if not self._result.probed:
                required.update(check.name for check in self._plan if check.probes)
            for name in required & set(findings):
                findings[name] = require(findings[name])
        for check in CHECKS.values():
            if not check.on_host and (check.name in findings or options.lists(check)):
                reason = options.why_not(check) or self._halted or ""
                findings[check.name] = findings.pop(check.name, skipped(reason))
        for name in [name for name in findings if name not in CHECKS]:
            findings[name] = findings.pop(name)


def require(finding: Finding) -> Finding:
    """The finding of a check that has to run."""
    if finding.ran or finding.verdict() != "healthy":
        return finding
    return replace(finding, status="fail", cause=finding.cause or "check-unavailable")
