"""Check that copies between every two devices are exact, and find the faulty device."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from preflight.checks.support.group import Group
from preflight.core import limits, text
from preflight.core.finding import Finding, failed, passed, skipped, warned
from preflight.core.options import Options
from preflight.core.severity import severity
from preflight.core.vendors import BACKENDS

if TYPE_CHECKING:
    from preflight.backends.base.protocol import Device

# Stop after three pairs have hung or crashed. A hang costs two call time-outs, and three are
# enough to tell one bad device from a host-wide fault.
_MAX_LOST_PAIRS = 3
_MIN_OTHERS = 3  # two may be a pair on one board

Path = tuple[str, str]  # (sender, receiver)


def _copy(devices: Sequence[Device], options: Options) -> Finding:
    from preflight.checks.support.peer_transfer import transfer

    return transfer(devices[0], devices[1], options)


def _try_all(group: Group) -> tuple[dict[Path, Finding], dict[str, Finding]]:
    """Return the result of each path, and a finding for each device with an untried path."""
    tried: dict[Path, Finding] = {}
    untried: dict[str, Finding] = {}
    losses: Counter[str] = Counter()
    for pair in itertools.combinations(group.ids, 2):
        if any(losses[end] > 1 for end in pair):  # that device has failed already
            continue
        if (cause := group.context.stop_cause()) or sum(losses.values()) >= 2 * _MAX_LOST_PAIRS:
            why = "the run was stopped" if cause else "other paths hung"
            summary = f"its path to another device was not tried, since {why}"
            untried.update(dict.fromkeys(pair, failed(cause or "timeout", summary, ran=False)))
            continue
        for path in (pair, pair[::-1]):
            tried[path] = group.run(_copy, *path)
            if tried[path].halts:
                losses.update(pair)
                break
    return tried, untried


def _culprits(tried: dict[Path, Finding]) -> set[str]:
    """Return the devices whose copies fail with several other devices."""
    links = set(map(frozenset, tried))
    bad = {frozenset(path) for path, finding in tried.items() if finding.is_failure}
    failures = Counter(end for link in bad for end in link)
    working = {end for link in links - bad for end in link}
    return {
        end
        for end, count in failures.items()
        if count > 1 and (count == len(bad) or (working and end not in working))
    }


def _host_fix(backend: str) -> str:
    fix = "No copy between devices works, so suspect the host: turn PCIe ACS and the IOMMU off"
    setting = BACKENDS[backend].without_peer_access
    return f"{fix}, or run the job without peer access ({setting})." if setting else f"{fix}."


def _rates(findings: Iterable[Finding]) -> list[float]:
    return list(filter(None, (finding.metrics.get("gb_per_s") for finding in findings)))


def _slowness(device: str, tried: dict[Path, Finding]) -> str | None:
    """Compare a device's best link with the others' worst, since links differ by design."""
    links = {path: finding for path, finding in tried.items() if finding.metrics.get("own_link")}
    others = {path: finding for path, finding in links.items() if device not in path}
    best = max(_rates(links[path] for path in links if device in path), default=None)
    worst = min(_rates(others.values()), default=0)
    has_enough_others = len(set().union(*others)) >= _MIN_OTHERS
    if best and has_enough_others and best < limits.MIN_PEER_LINK.value * worst:
        return f"its copies reach {best:.1f} GB/s, where all other links reach {worst:.1f}"
    return None


def _judge(device: str, tried: dict[Path, Finding], culprits: set[str]) -> Finding:
    """Combine the results of a device's paths into one finding."""
    ours = {path: finding for path, finding in tried.items() if device in path}
    bad = {
        path: finding
        for path, finding in ours.items()
        if finding.is_failure and (device in culprits or not culprits & set(path))
    }
    if bad:
        path = max(bad, key=lambda path: severity(bad[path]))
        summary = f"from {path[0]} to {path[1]}, {bad[path].summary}"
        summary += f". {len(bad)} of its {len(ours)} paths failed" if len(bad) > 1 else ""
        summary += "" if device in culprits else ". Either end, or the link, may be at fault"
        return replace(bad[path], summary=summary, subject=" to ".join(path), signature=None)
    good = {path: finding for path, finding in ours.items() if finding.status == "pass"}
    if not good:
        reasons = (finding.summary for finding in ours.values() if not finding.ran)
        return skipped(next(reasons, "no path to a healthy device could be tried"))
    peers = sorted({end for path in good for end in path} - {device})
    direct = sum(finding.metrics["direct"] or 0 for finding in good.values())
    summary = f"copies with {text.truncated_list(peers)} are exact"
    summary += f"; {direct} of {len(good)} paths are direct"
    best = max(_rates(good.values()), default=None)
    metrics = {"direct": direct, "best_gb_per_s": best and round(best, 2)}
    if slow := _slowness(device, tried):
        return warned("degraded", slow, data={"peers": peers}, metrics=metrics)
    summary += f", at up to {best:.1f} GB/s" if best else ""
    return passed(summary, peers=peers).with_metrics(**metrics)


def run(group: Group, options: Options) -> dict[str, Finding]:
    tried, untried = _try_all(group)
    culprits, findings = _culprits(tried), {}
    any_copy_works = any(finding.status == "pass" for finding in tried.values())
    for device in group.ids:
        finding = _judge(device, tried, culprits)
        if finding.verdict() == "faulty" and not any_copy_works:
            finding = replace(finding, status="error", fix=_host_fix(group.backend))
        findings[device] = max(finding, untried.get(device, finding), key=severity)
    return findings
