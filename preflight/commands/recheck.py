"""After a command or a test has failed, finds out whether its devices are to blame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from preflight.checks import INIT
from preflight.core import options as option_rows
from preflight.core.options import Options
from preflight.core.report import Report
from preflight.formats import summary
from preflight.runner import plan

_NEXT_STEPS = (
    "A device may still have a fault that only this job triggers. `preflight explain LOG` finds "
    "the cause in the job's log, and `preflight compare -- COMMAND` shows whether the job fails "
    "on only one device"
)


def options_of(first: Options, ids: Sequence[str] = (), is_job_running: bool = False) -> Options:
    """Derive the options of the new check from those of the first. `ids` narrows the devices.

    It repeats the same checks and `init`, but no long load, and it does not wait. The job may still
    hold memory, so no free memory is needed, and a warning blames nothing. While the job is running
    it stays at the quick level, since a memory test would take the job's memory.
    """
    repeated = {INIT.name, *(check.name for check in plan.planned(first))}
    given = {**first.given, "min_free": 0, "level": "standard"}
    given.update(dict.fromkeys(("wait", "on_busy", "seed", "duration", "only", "skip", "strict")))
    given["baseline"] = None
    if is_job_running or not first.reaches("standard"):
        given.update(level="quick", memory=None)
    if is_job_running:  # a site's script may need the device to itself
        repeated -= {
            name for name, each in first.policy.scripts.items() if each.row().needs_context
        }
    if ids:
        given.update(device=list(ids), expect=None)
    added = {
        check.name for check in plan.planned(option_rows.parse(given, first.policy))
    } - repeated
    again = option_rows.parse({**given, "skip": sorted(added)}, first.policy)
    return replace(again, reservations=first.reservations, is_for_job=True, job_size=first.job_size)


def conclusion(ids: Sequence[str], report: Report) -> str:
    devices = summary.fold_ids(ids)
    if report.verdict == "faulty":
        return f"a device is now faulty: {summary.brief(report)}"
    if report.devices and all(device.verdict == "healthy" for device in report.devices):
        host = "" if report.ok else f", but the host did not: {summary.brief(report).rstrip('.')}"
        return f"{devices} passed a new check{host}. {_NEXT_STEPS}"
    return f"it is not clear whether {devices} can be blamed: {summary.brief(report)}"
