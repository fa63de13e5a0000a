"""Chooses healthy devices for a job, so that one bad card does not stop it."""

from __future__ import annotations

from typing import NamedTuple

from preflight.checks import CHECKS
from preflight.core.finding import Finding
from preflight.core.options import Options
from preflight.runner.device_runner import DeviceResult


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


def usable(results: list[DeviceResult], options: Options) -> list[DeviceResult]:
    """The healthy devices of the vendor that has most, those with no warning first."""
    vendors: dict[str, list[DeviceResult]] = {}
    for result in results:
        if result.verdict(options.strict) == "healthy" and result.target.identity.visible_as:
            vendors.setdefault(result.target.backend, []).append(result)
    most = max(vendors.values(), key=len, default=[])
    return sorted(most, key=lambda o: sum(f.status == "warn" for f in o.findings.values()))


def compose(chosen: list[DeviceResult]) -> Pick:
    """In the job's own order, which for Ascend has to ascend."""
    targets = sorted((result.target for result in chosen), key=lambda target: target.ordinal)
    variables, entries = zip(*filter(None, (target.identity.visible_as for target in targets)))
    return Pick([target.id for target in targets], variables[0], ",".join(entries))
