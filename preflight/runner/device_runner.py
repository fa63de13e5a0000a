"""Runs the checks on one device, with the least intrusive checks first."""

import contextlib
import time
from dataclasses import replace

from preflight.checks import FREE_MEMORY, INIT, LABELS, LOCK, RELEASE, SOAK, USERS, row_of
from preflight.core import comparison
from preflight.core.check_spec import CheckSpec
from preflight.core.errors import ContextNeeded
from preflight.core.finding import Finding, failed, passed, skipped, warned
from preflight.core.options import Options
from preflight.core.severity import is_problem, severity
from preflight.runner import plan
from preflight.runner.deep_level import Rounds
from preflight.runner.device_result import DeviceResult
from preflight.runner.device_session import DeviceSession
from preflight.runner.discovery import Target
from preflight.runner.worker_pool import Worker, WorkerPool

_WAIT_POLL = 1.0
_SKIPPED = "not checked with --on-busy skip"
# After these, a further query would probably wait for its deadline too.
_NO_ANSWER = ("hang", "timeout", "crash", "device-lost", "interrupted")


def check_device(pool: WorkerPool, target: Target, options: Options) -> DeviceResult:
    """Check a device. Within `--wait`, start again while it is only busy."""
    context, end = pool.context, time.monotonic() + options.wait
    while True:
        started = time.monotonic()
        result = _DeviceRun(pool, target, options).run()
        pause = min(_WAIT_POLL, end - time.monotonic())
        # Stop before --timeout does, since `busy` tells the user more than `timeout`.
        is_late = context.remaining() < pause + 2 * (time.monotonic() - started) + _WAIT_POLL
        if not result.may_pass_later() or pause <= 0 or is_late or context.has_enough:
            return result
        context.pause(target.id, "waiting for it to become free", pause)
        if not context.remaining() or context.has_enough:
            return result


def _release(worker: Worker) -> Finding:
    worker.service.release()
    return passed("released")


def _lowest_rates(check: CheckSpec, *findings: Finding) -> dict[str, float]:
    lowest: dict[str, float] = {}
    for finding in findings:
        for sample in comparison.samples_of(check.name, finding.metrics):
            if sample.metric.kind == "rate":
                lowest[sample.name] = min(sample.value, lowest.get(sample.name, sample.value))
    return lowest


class _DeviceRun:
    def __init__(self, pool: WorkerPool, target: Target, options: Options) -> None:
        self._options = options
        self._context = pool.context
        self._session = DeviceSession(pool, options, target)
        self._result = DeviceResult(target, named=options.only, overrides=options.policy.overrides)
        self._findings = self._result.findings
        self._plan = [check for check in plan.planned(options, target.backend) if not check.on_host]
        self._is_firmware_wanted = options.reaches("standard") or options.for_bundle

    def run(self) -> DeviceResult:
        if failure := self._result.target.failure:
            self._record(INIT.name, replace(failure, halts=True, ran=False))
        on_device = [check for check in self._plan if check.scope == "device"]
        probes = [check for check in on_device if check.needs_context]
        first_user = next((check for check in self._plan if check.needs_context), None)
        # The lock comes first, or another preflight's memory would look like a job's.
        if first_user:
            refusal = self._session.lock(wait=self._options.on_busy != "skip")
        else:
            refusal = self._session.reservation() if self._plan else None
        self._read_labels()
        # Readings come before probes, so that a busy device is never touched.
        deferred = [c for c in on_device if not c.needs_context and not self._read_passively(c)]
        self._run_scripts(needs_context=False)
        if self._options.on_busy == "skip" and self._plan and not self._result.halt_reason:
            self._skip_if_used(is_locked=bool(refusal))
        if refusal and (name := first_user.name if first_user else LOCK.name) not in self._findings:
            self._record(name, refusal)
        self._halt_if_busy()
        if self._options.level != "passive":
            self._probe([*probes[:1], *deferred, *probes[1:]])
            self._try_frameworks()
            self._run_scripts(needs_context=True)
        if not self._is_firmware_wanted:
            self._read_firmware_if_failed()
        self._stop_worker()
        self._session.close()
        return self._result

    def _stop_worker(self) -> None:
        if not self._session.stop_worker():
            summary = "the worker cannot be killed, so it is stuck in the driver"
            self._record(RELEASE.name, failed("hang", summary, halts=True))

    def _read_labels(self) -> None:
        """Read the serial number first, since a device that fails a check may stop answering."""

        def read(worker: Worker) -> Finding:
            self._result.labels = worker.service.labels()
            return self._read_firmware(worker) if self._is_firmware_wanted else passed("")

        if self._plan and not self._result.halt_reason:
            finding = self._session.call(read, only_warns=True)
            if finding.status == "warn":
                self._record(LABELS.name, finding)
            elif finding.is_failure:  # the first check would have failed in this way
                self._record(min(self._plan, key=lambda check: check.needs_context).name, finding)

    def _read_firmware(self, worker: Worker) -> Finding:
        labels = self._result.labels
        if labels.is_firmware_slow:
            self._result.labels = labels._replace(firmware=worker.service.firmware())
        return passed("")

    def _read_firmware_if_failed(self) -> None:
        """Complete the labels for a repair ticket. A failure of this query only warns."""
        findings = self._findings.values()
        has_failed = any(f.verdict() == "faulty" or f.fails_if_peer_passes for f in findings)
        answers = not any(finding.cause in _NO_ANSWER for finding in findings)
        if self._result.labels.is_firmware_slow and has_failed and answers:
            finding = self._session.call(self._read_firmware, only_warns=True)
            if is_problem(finding):
                self._findings[LABELS.name] = replace(finding, status="warn")

    def _call(self, check: CheckSpec, options: Options, with_context: bool) -> Finding:
        with self._context.turn() if check.takes_turns else contextlib.nullcontext():
            return self._session.call(
                lambda worker: worker.service.check_device(check.name, options, with_context),
                check.only_warns,
            )

    def _read_passively(self, check: CheckSpec) -> bool:
        """Run a check without a context. Returns False if it has to wait for one."""
        try:
            self._run(check, with_context=False)
        except ContextNeeded as reason:
            self._findings[check.name] = skipped(f"cannot be read without a context: {reason}")
            return False
        return True

    def _run(self, check: CheckSpec, with_context: bool) -> None:
        if not self._result.halt_reason:
            self._record(check.name, self._call(check, self._options, with_context))

    def _record(self, name: str, finding: Finding) -> None:
        self._findings[name] = finding
        if self._result.in_effect(name, finding).halts or (
            row_of(name).halts and finding.is_failure
        ):
            self._result.halt_reason = f"not run, since {name} found {finding.cause}"
        if self._options.on_busy == "skip" and finding.cause == "device-occupied":
            self._skip_as_busy()

    def _skip_as_busy(self) -> None:
        self._result.skip_reason, self._result.is_busy = f"{_SKIPPED}: the device is in use", True

    def _skip_if_used(self, is_locked: bool) -> None:
        if self._session.in_use is None and not self._result.skip_reason:
            look = self._session.call(lambda w: Finding("pass", "", in_use=w.service.in_use()))
            if look.is_failure:
                self._record(FREE_MEMORY.name, look)
                return
        if is_locked or self._session.in_use or self._result.skip_reason:
            self._skip_as_busy()
        elif self._session.in_use is None and any(check.needs_context for check in self._plan):
            self._result.skip_reason = f"{_SKIPPED}: the processes on the device cannot be listed"
            fix = "Repair the monitoring library (NVML or DCMI), or omit --on-busy skip."
            self._findings[USERS.name] = warned("not-checked", self._result.skip_reason, fix)

    def _halt_if_busy(self) -> None:
        found = ((name, self._result.in_effect(name, f)) for name, f in self._findings.items())
        reasons = (f"not run, since {name} found {f.cause}" for name, f in found if f.is_temporary)
        result = self._result
        result.halt_reason = result.halt_reason or result.skip_reason or next(reasons, None)

    def _probe(self, checks: list[CheckSpec]) -> None:
        if self._result.halt_reason or not checks:
            return
        loads = [check for check in checks if check.is_load]
        checks = [check for check in checks if not check.is_load]
        for check in checks:
            self._run(check, with_context=True)
            self._halt_if_busy()
        self._read_again()
        if self._options.level == "deep" and self._may_go_on():
            self._run_deep_level([check for check in checks if check.needs_context], loads)
        if not self._result.halt_reason:
            for check in loads:
                self._findings.setdefault(check.name, skipped("the device has failed already"))
            released = self._session.call(_release)
            if released.is_failure:
                self._record(RELEASE.name, released)

    def _may_go_on(self) -> bool:
        return not self._result.halt_reason and not self._result.has_failed

    def _rank(self, check: CheckSpec, finding: Finding) -> tuple[object, ...]:
        """A sort key by severity, in which a waived failure does not hide a new problem."""
        counted = self._result.in_effect(check.name, finding)
        return severity(counted) if is_problem(counted) else (), severity(finding)

    def _repeat(self, check: CheckSpec, options: Options, when: str) -> Finding:
        """Run a check again. The more severe finding stays, so a retry never hides a failure."""
        finding, earlier = self._call(check, options, True), self._findings.get(check.name)
        if finding.cause == "interrupted" and options.level == "deep":
            self._record(SOAK.name, finding)  # what the check found before is still true
        elif earlier is None:
            self._record(check.name, finding)
        elif self._rank(check, finding) > self._rank(check, earlier):
            self._record(check.name, replace(finding, summary=f"{when}: {finding.summary}"))
        elif not check.needs_context and finding.status == earlier.status == "pass":
            self._record(check.name, finding)  # a reading after the load says more than an idle one
        if earlier and check.is_load:  # peers are compared on every digest, and on the lowest rate
            kept = self._findings[check.name].with_metrics(**_lowest_rates(check, earlier, finding))
            digests = {**earlier.digests, **finding.digests}
            self._findings[check.name] = replace(kept, digests=digests)
        return finding

    def _read_again(self) -> list[Finding]:
        """Repeat the readings whose errors show only under load."""
        due = (check for check in self._plan if check.again and self._options.reaches(check.again))
        return [
            self._repeat(check, self._options, "after the load")
            for check in due
            if not self._result.halt_reason and self._findings[check.name].ran
        ]

    def _load(self, rounds: Rounds, loads: list[CheckSpec]) -> None:
        def usable() -> list[CheckSpec]:
            return [c for c in loads if c.name not in self._findings or self._findings[c.name].ran]

        for options in rounds.loads(lambda: self._may_go_on() and bool(usable())):
            for check in usable():
                finding = self._repeat(check, options, f"with seed {options.seed}")
                rounds.note([finding, *self._read_again()])

    def _run_deep_level(self, checks: list[CheckSpec], loads: list[CheckSpec]) -> None:
        seconds = sum(self._findings[check.name].seconds for check in checks)
        rounds = Rounds(self._context, self._options, self._result.target.id, seconds)
        self._load(rounds, loads)
        for options in rounds.probes(self._may_go_on):
            when = f"in round {rounds.number}, with seed {options.seed}"
            for check in checks:
                if self._may_go_on() and self._findings[check.name].ran:
                    self._repeat(check, options, when)
                    if check.level != "quick" or check is checks[-1]:  # after each real load
                        rounds.note(self._read_again())
            self._load(rounds, loads)
        self._findings[SOAK.name] = rounds.finding(self._findings.get(SOAK.name))

    def _try_frameworks(self) -> None:
        """Run the frameworks from a new worker, because a device may allow only one context.

        cuRAND and cuBLAS keep a reference to our context until their process ends.
        """
        target = self._result.target
        checks = [check for check in self._plan if check.scope == "framework"]

        def run(name: str) -> Finding:
            arguments = (name, target.backend, target.identity, self._options)
            return self._session.call(lambda worker: worker.service.check_framework(*arguments))

        if checks:
            self._stop_worker()
        if self._result.halt_reason:
            return
        for check in checks:
            earlier = self._findings.get(str(check.framework))
            has_failed = earlier is not None and earlier.is_failure
            why = f"not run, since {check.framework} has failed"
            self._findings[check.name] = skipped(why) if has_failed else run(check.name)

    def _run_scripts(self, needs_context: bool) -> None:
        """Run the site's scripts that only read, or those that may use the device like a probe."""
        scripts = (check for check in self._plan if check.scope == "device-script")
        rows = [row for row in scripts if row.needs_context == needs_context]
        if rows and needs_context:
            self._stop_worker()  # a device may allow only one context
        is_shared = any(finding.cause == "device-occupied" for finding in self._findings.values())
        if needs_context and is_shared and not self._result.halt_reason:
            self._findings.update({row.name: skipped("the device is in use") for row in rows})
        elif rows and not self._result.halt_reason:
            from preflight.runner import script_runner

            found = script_runner.run(rows, self._options, self._context, self._result.target)
            self._findings.update(found)
