"""Check that an all-reduce among the host's devices is exact, through the job's own torch."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from functools import partial
from typing import Any

from preflight.checks import PEER_COPY
from preflight.checks.support.group import Group
from preflight.core import text
from preflight.core.finding import Finding, failed, skipped
from preflight.core.metrics import SHARED, SIZE
from preflight.core.options import Options
from preflight.core.vendors import BACKENDS
from preflight.frameworks import collectives
from preflight.frameworks.collectives import Outcome, Placement, Ranks
from preflight.frameworks.script import Failure


def _fix(group: Group, options: Options) -> str:
    fix = "All devices take part in each sum, so no single device is blamed."
    if PEER_COPY.name in options.only:
        fix += f" The result of {PEER_COPY.name} shows each path."
    else:
        fix += f" --only {PEER_COPY.name} tests each path."
    setting = BACKENDS[group.backend].without_peer_access
    return f"{fix} If this passes with {setting}, suspect PCIe ACS." if setting else fix


def _diagnose(
    backend: str, title: str, failure: Failure, data: dict[str, Any], options: Options, *_: object
) -> Finding:
    """This runs in a worker, since reading the framework's output loads NumPy."""
    from preflight.checks.support import framework_failure

    return framework_failure.diagnose("torch", backend, title, failure, data, options)


def judge(group: Group, team: Ranks, outcome: Outcome, options: Options) -> Finding:
    data = {"library": team.library.name, "version": team.version, "network": outcome.network}
    if outcome.failure:
        title = f"torch on {outcome.device}"
        return group.run(partial(_diagnose, group.backend, title, outcome.failure, data, options))
    what = f"{team.library.name}'s all-reduce among {text.pluralize(len(group.ids), 'device')}"
    if outcome.wrong:
        summary = f"{what}, seen on {outcome.device}: {outcome.wrong}"
        return Finding("error", summary, "wrong-result", _fix(group, options), data)
    if outcome.unfinished:
        cause, summary = group.context.stop_cause(), f"{what}: {outcome.unfinished}"
        fix = None if cause else _fix(group, options)
        return failed(cause or "timeout", summary, fix, data=data)
    rate = collectives.bus_gb_per_s(team.library.nbytes, len(group.ids), outcome.seconds)
    speed = f", at a bus bandwidth of {text.figure(rate)} GB/s" if rate else ""
    metrics = {"bus_gb_per_s": rate, SIZE: len(group.ids)}
    finding = Finding("pass", f"{what} is exact{speed}", data=data, metrics=metrics)
    if starved := collectives.why_starved(len(group.ids)):
        reason = f"the speed is not judged, since {starved}"
        return replace(finding.with_metrics(**{SHARED: 1}), note=reason)
    return finding


def on_this_host(group: Group, team: Ranks, options: Options) -> Outcome:
    place = Placement("this host", 0, len(group.ids), options.seed)
    return team.all_reduce(place, team.library.seconds)


def run(group: Group, options: Options) -> dict[str, Finding]:
    if reason := collectives.why_not(group.backend, group.identities):
        return dict.fromkeys(group.ids, skipped(reason, expected=True))
    team = Ranks(group.backend, group.ordinals, options.python, group.context)
    with contextlib.closing(team):
        outcome = on_this_host(group, team, options)
        return dict.fromkeys(group.ids, judge(group, team, outcome, options))
