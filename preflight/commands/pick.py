"""Chooses healthy devices for a job, so that one bad card does not stop it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from preflight.checks import CHECKS
from preflight.core import job_settings, text
from preflight.core.errors import UsageError
from preflight.core.finding import Finding, failed
from preflight.core.options import Options
from preflight.core.report import Report, with_wait_advice
from preflight.core.severity import worst
from preflight.core.vendors import ACCELERATORS
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.runner import plan, session
from preflight.runner.device_result import DeviceResult
from preflight.runner.discovery import Target
from preflight.runner.worker_pool import WorkerPool


class Pick(NamedTuple):
    """The chosen devices, or the reason why there are none. The report is healthy if there are."""

    report: Report
    variables: dict[str, str] = {}  # the visibility variable that selects them  # noqa: RUF012
    reason: str = ""


def refuse_unfit(options: Options, chooses: bool = True, also: tuple[str, ...] = ()) -> None:
    """Refuse options under which no device could be given to a job. `also` are more back ends."""
    if chooses and not set(options.device.backends()) <= {*ACCELERATORS, *also}:
        raise UsageError(f"it can choose only among {text.listed(ACCELERATORS)}", "--device")
    planned = (c for backend in options.device.backends() for c in plan.planned(options, backend))
    if all(check.on_host for check in planned):
        raise UsageError("it needs a check that looks at the devices; name one", "--only")


def is_healthy(device: DeviceResult, options: Options) -> bool:
    """Tell whether a device has passed, and has no fault in its history that still counts."""
    if options.history and device.verdict(options.strict) == "healthy":
        from preflight.history import recorder

        report = recorder.preview(options.history, device.report(options.strict), options)
        return report.verdict == "healthy"
    return device.verdict(options.strict) == "healthy"


def is_host_fit(host: dict[str, Finding], selected: int, options: Options) -> bool:
    """What is wrong with a vendor's other cards does not matter to those that passed."""
    own = (host[check.name] for check in CHECKS.values() if check.scope == "host")
    return selected >= options.expect and all(f.verdict(options.strict) == "healthy" for f in own)


def of_one_vendor(targets: Iterable[Target]) -> list[Target]:
    """Return those that a visibility variable can name, of the vendor that has most."""
    vendors: dict[str, list[Target]] = {}
    for target in (target for target in targets if target.identity.visible_as):
        vendors.setdefault(target.backend, []).append(target)
    return max(vendors.values(), key=len, default=[])


def granted(report: Report, targets: list[Target]) -> Pick:
    # In the job's own order, since some drivers accept only ascending ids.
    targets = sorted(targets, key=lambda target: (target.backend, target.ordinal))
    entries: dict[str, list[str]] = {}
    for name, entry in filter(None, (target.identity.visible_as for target in targets)):
        entries.setdefault(name, []).append(entry)
    report = replace(report, verdict="healthy", picked=tuple(target.id for target in targets))
    variables = {name: ",".join(each) for name, each in entries.items()}
    in_job = [target.backend if target.identity.visible_as else target.id for target in targets]
    return Pick(report, {**variables, **job_settings.overrides(in_job)})


def refused(report: Report, found: int, count: int, wait: float, context: RunContext) -> Pick:
    """Explain why a job gets no device. `found` is the number that it could have used."""
    if context.interrupted:
        return Pick(replace(report, verdict=worst([report.verdict, "error"])), reason="interrupted")
    if found >= count:
        verdict = "environment" if report.ok else report.verdict
        return Pick(replace(report, verdict=verdict), reason="the host did not pass")
    summary = f"{text.pluralize(found, 'healthy accelerator')} of one vendor; {count} needed"
    if report.ok:  # nothing else says why it failed
        shortage = failed("no-device", summary, "Ask for fewer devices, or give the job more.")
        if any(device.verdict == "busy" for device in report.devices):
            shortage = failed("device-occupied", summary)
        checks = (*report.checks, shortage.result("pick"))
        report = with_wait_advice(replace(report, verdict=shortage.verdict(), checks=checks), wait)
    return Pick(report, reason=summary)


def pick(count: int, options: Options, launcher: Launcher, context: RunContext) -> Pick:
    """Check every selected device, and choose. Those with fewer warnings are preferred."""

    def is_enough(finished: list[DeviceResult]) -> bool:
        return len(of_one_vendor(d.target for d in finished if is_healthy(d, options))) >= count

    with WorkerPool(launcher, context) as pool:
        results = session.check_all(pool, options, is_enough)
    report = results._replace(is_for_job=True).report(options, context)
    warnings = {
        device.id: sum(check.status == "warn" for check in device.checks)
        for device in report.devices
        if device.verdict == "healthy"
    }
    usable = of_one_vendor(each.target for each in results.devices if each.target.id in warnings)
    is_fit = is_host_fit(results.host, len(results.devices), options)
    if len(usable) < count or not is_fit or context.interrupted:
        return refused(report, len(usable), count, options.wait, context)
    return granted(report, sorted(usable, key=lambda target: warnings[target.id])[:count])
