"""Compares the results of `workload` across hosts, which checks a host with one device too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from preflight.checks import ODD_RESULT
from preflight.core import text
from preflight.core.finding import VARYING_RESULT, Finding
from preflight.core.report import CheckResult, Report

_FIX_UNCLEAR = (
    "First look for a difference in the software or the settings. Then check more hosts of this "
    "model, to see which result is the usual one."
)
_Devices = list[tuple[int, str]]  # a host's index, and a device's id


def _hosts(devices: _Devices) -> int:
    return len({host for host, _ in devices})


def _judge(results: dict[str, _Devices]) -> Iterator[tuple[int, str, CheckResult]]:
    """Blame a device that alone contradicts most hosts. Faulty devices rarely share one result."""
    usual = max(results.values(), key=_hosts)
    has_majority = 2 * _hosts(usual) > sum(map(_hosts, results.values()))
    for devices in results.values():
        if has_majority and devices is usual:
            continue
        summary = "the result of workload differs from that of "
        summary += f"{text.pluralize(_hosts(usual), 'other host')} with the same model and software"
        if not has_majority:
            summary = "the result of workload differs among the hosts, with no majority"
        elif len(devices) > 1:
            summary += f", but {len(devices)} devices have this same result"
        finding = Finding("fail", summary, "wrong-result")
        if not has_majority or len(devices) > 1:
            finding = Finding("error", summary, "wrong-result", _FIX_UNCLEAR)
        for host, device in devices:
            yield host, device, finding.result(ODD_RESULT.name)


def find(hosts: Sequence[Report]) -> Iterator[tuple[int, str, CheckResult]]:
    groups: dict[object, dict[str, _Devices]] = defaultdict(lambda: defaultdict(list))
    for index, host in enumerate(hosts):
        for device in host.devices:
            for check in device.checks:
                if check.fingerprint and check.status in ("pass", "skip"):
                    software = (
                        device.driver,
                        *sorted(host.versions.items()),
                        check.fingerprint.software,
                    )
                    group = groups[device.name, software]
                    group[check.fingerprint.result].append((index, device.id))
    for results in groups.values():
        varying = results.pop(VARYING_RESULT, [])
        # That counts against a device only if torch is deterministic on most of the other hosts.
        if varying and max(map(_hosts, results.values()), default=0) > _hosts(varying):
            results[VARYING_RESULT] = varying
        if len(results) > 1:
            yield from _judge(results)
