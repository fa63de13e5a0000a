"""Chooses healthy devices for a job, so that one bad device does not stop it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from preflight.checks import PICK
from preflight.core import job_settings, text, verdict
from preflight.core.errors import UsageError
from preflight.core.finding import Finding, failed
from preflight.core.options import Options
from preflight.core.report import Report, all_checks, with_checks, with_wait_advice
from preflight.core.severity import verdict_of
from preflight.core.vendors import ACCELERATORS
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.runner import plan
from preflight.runner.discovery import Target, variables_of
from preflight.runner.session import Run
from preflight.runner.worker_pool import WorkerPool


class Pick(NamedTuple):
    """The chosen devices, or the reason why there are none. The report is healthy if there are."""

    report: Report
    variables: dict[str, str] = {}  # the visibility variable that selects them  # noqa: RUF012
    reason: str = ""
    targets: Sequence[Target] = ()

    @property
    def is_bad(self) -> bool:
        """Whether it failed, or skipped a bad device. A busy device is normal."""
        verdicts = {verdict_of(check) for _, check in all_checks(self.report)}
        return not self.report.ok or not verdicts <= {"healthy", "busy"}


def validate_options(options: Options, chooses: bool = True, also: tuple[str, ...] = ()) -> None:
    """Refuse options under which no device could be given to a job. `also` are more back ends."""
    if chooses and not set(options.device.backends()) <= {*ACCELERATORS, *also}:
        raise UsageError(
            f"only {text.listed(ACCELERATORS)} devices can be chosen for a job", "--device"
        )
    planned = (c for backend in options.device.backends() for c in plan.planned(options, backend))
    if all(check.on_host for check in planned):
        raise UsageError("at least one check of the devices is needed; name one", "--only")


def of_one_vendor(targets: Iterable[Target]) -> list[Target]:
    """Return those that a visibility variable can name, of the vendor that has most."""
    vendors: dict[str, list[Target]] = {}
    for target in targets:
        if target.identity.visible_as:
            vendors.setdefault(target.backend, []).append(target)
    return max(vendors.values(), key=len, default=[])


def healthy_targets(run: Run, report: Report) -> list[Target]:
    """Return the devices that the report calls healthy. Those with fewer warnings come first."""
    warnings = {
        device.id: sum(check.status == "warn" for check in device.checks)
        for device in report.devices
        if device.verdict == "healthy"
    }
    healthy = (target for target in run.targets if target.id in warnings)
    return sorted(healthy, key=lambda target: warnings[target.id])


def has_expected_devices(run: Run) -> bool:
    """With fewer devices than `--expect`, the findings about the missing ones concern the job."""
    return len(run.targets) >= run.options.expect


def job_variables(targets: Sequence[Target], options: Options) -> dict[str, str]:
    """Return the variables that give a job only these devices."""
    in_job = [target.backend if target.identity.visible_as else target.id for target in targets]
    return {**variables_of(targets), **job_settings.overrides(in_job, options.policy)}


def conclude(run: Run, report: Report, found: int, count: int) -> Pick:
    """Hand over the picked devices, or say why there are none. `found` devices were usable."""

    def refused(finding: Finding) -> Report:
        judged = verdict.judge(with_checks(report, finding.result(PICK.name)), run.options.strict)
        return with_wait_advice(judged, run.options.wait)

    if run.context.interrupted:
        return Pick(refused(failed("interrupted", "the run was interrupted")), reason="interrupted")
    if report.picked:  # in the job's own order, since some drivers accept only ascending ids
        picked = [target for target in run.targets if target.id in report.picked]
        return Pick(report, job_variables(picked, run.options), targets=picked)
    summary = f"{text.pluralize(found, 'healthy accelerator')}; {count} needed"
    if len({target.backend for target in run.targets}) > 1:
        summary += ", all from one vendor"
    if not report.ok:
        return Pick(report, reason=summary if found < count else "the host did not pass")
    shortage = failed("no-device", summary, "Ask for fewer devices, or give the job more.")
    if any(device.verdict == "busy" for device in report.devices):
        shortage = failed("device-occupied", summary)
    return Pick(refused(shortage), reason=summary)


def pick(count: int, options: Options, launcher: Launcher, context: RunContext) -> Pick:
    """Check every selected device, and choose `count` of them."""

    def usable(run: Run) -> list[Target]:
        return of_one_vendor(healthy_targets(run, run.preview(options.strict)))

    def choose(run: Run) -> Sequence[Target]:
        def check(target: Target) -> None:
            run.check(target)
            # Once enough devices have passed, no busy one is waited for.
            if not context.has_enough and len(usable(run)) >= count:
                context.has_enough = True

        context.parallel_map(check, run.targets)
        context.has_enough = False  # the checks of a group need every lock
        run.check_together(run.targets)
        chosen = usable(run)[:count]
        return chosen if len(chosen) == count and has_expected_devices(run) else ()

    with WorkerPool(launcher, context, options.policy.limits) as pool:
        run = Run(pool, replace(options, is_for_job=True, job_size=count))
        report = run.execute(choose)
    return conclude(run, report, len(of_one_vendor(healthy_targets(run, report))), count)
