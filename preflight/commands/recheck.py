"""After a command has failed, finds out whether its devices are to blame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from preflight.core.options import Options
from preflight.core.report import Report
from preflight.formats import summary
from preflight.process.launcher import Launcher
from preflight.process.run_context import RunContext
from preflight.runner import plan, session


def recheck(
    ids: Sequence[str], options: Options, launcher: Launcher, context: RunContext
) -> Report:
    """Repeat the checks. What the command left running may still hold memory, so allow that."""
    changes = {"device": list(ids), "min_free": 0, "seed": None}
    given = {**options.given, **dict.fromkeys(("expect", "wait", "on_busy")), **changes}
    if options.level == "deep":
        given.update(level="standard", duration=None)
    again = replace(plan.make_options(given), reservations=options.reservations)
    return session.run(again, launcher, context, is_for_job=True)


def conclusion(ids: Sequence[str], report: Report) -> str:
    devices = summary.fold_ids(ids)
    if report.verdict == "faulty":
        return f"a device is probably to blame: {summary.brief(report)}"
    if report.devices and all(device.verdict == "healthy" for device in report.devices):
        host = "" if report.ok else f", but the host may be: {summary.brief(report)}"
        return f"{devices} passed a new check, so the devices are probably not to blame{host}"
    return f"it is not clear whether {devices} can be blamed: {summary.brief(report)}"
