"""Chooses healthy devices for a job, so that one bad card does not stop it."""

from __future__ import annotations

from typing import NamedTuple

from preflight.checks import CHECKS
from preflight.finding import Finding
from preflight.options import Options
from preflight.run.examine import Outcome


class Pick(NamedTuple):
    ids: list[str]
    variable: str
    value: str


def host_is_fit(host: dict[str, Finding], options: Options) -> bool:
    """What is wrong with a vendor's other cards does not matter to those that passed."""
    return all(
        finding.verdict(options.strict) == "healthy"
        for name, finding in host.items()
        if name in CHECKS and CHECKS[name].scope == "host"
    )


def usable(outcomes: list[Outcome], options: Options) -> list[Outcome]:
    """The healthy devices of the vendor that has most, those with no warning first."""
    vendors: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        if outcome.verdict(options.strict) == "healthy" and outcome.target.identity.visible_as:
            vendors.setdefault(outcome.target.backend, []).append(outcome)
    most = max(vendors.values(), key=len, default=[])
    return sorted(most, key=lambda o: sum(f.status == "warn" for f in o.findings.values()))


def compose(chosen: list[Outcome]) -> Pick:
    """In the job's own order, which for Ascend has to ascend."""
    targets = sorted((outcome.target for outcome in chosen), key=lambda target: target.ordinal)
    variables, entries = zip(*filter(None, (target.identity.visible_as for target in targets)))
    return Pick([target.id for target in targets], variables[0], ",".join(entries))
