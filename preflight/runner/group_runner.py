"""Runs a check on every pair of sound devices, and works out which end is to blame."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import replace

from preflight.backends import BACKENDS
from preflight.checks import Check
from preflight.core import text
from preflight.core.finding import Finding, failed, passed, severity, skipped
from preflight.core.options import Options
from preflight.runner.device_runner import DeviceResult, require
from preflight.runner.device_session import DeviceSession
from preflight.runner.worker_pool import WorkerPool

# Each costs two deadlines. Three tell one bad device from a host where no link works.
_MAX_LOSSES = 3

Pair = tuple[str, str]


def _try_all(
    pool: WorkerPool, check: Check, group: list[DeviceResult], options: Options
) -> tuple[dict[Pair, Finding], dict[str, Finding]]:
    """Returns what each path gave, and why a device has paths that were never tried.

    In one worker, since each context takes a good part of a second to make.
    """
    devices = DeviceSession(pool, *(result.target for result in group))
    tried: dict[Pair, Finding] = {}
    untried: dict[str, Finding] = {}
    losses: Counter[str] = Counter()
    for pair in itertools.combinations((result.target for result in group), 2):
        if any(losses[end.id] > 1 for end in pair):  # which has failed already
            continue
        if not pool.context.remaining() or sum(losses.values()) >= 2 * _MAX_LOSSES:
            cause = "interrupted" if pool.context.interrupted else "timeout"
            why = "other paths hung" if pool.context.remaining() else "the run was stopped"
            summary = f"its path to another device was not tried, since {why}"
            untried.update({end.id: failed(cause, summary, ran=False) for end in pair})
            continue
        for sender, receiver in (pair, pair[::-1]):
            finding = devices.ask(
                "check_pair", check.name, sender.ordinal, receiver.ordinal, options
            )
            tried[sender.id, receiver.id] = finding
            if finding.halts:
                devices.close()  # its contexts may be spoiled
                losses.update(end.id for end in pair)
                break
    devices.close()
    return tried, untried


def _culprits(tried: dict[Pair, Finding]) -> set[str]:
    """Those that fail with several others, where the fault can be pinned on one end."""
    links = set(map(frozenset, tried))
    bad = {frozenset(pair) for pair, finding in tried.items() if finding.verdict() != "healthy"}
    failures = Counter(end for link in bad for end in link)
    sound = {end for link in links - bad for end in link}
    return {
        end
        for end, count in failures.items()
        if count > 1 and (count == len(bad) or (sound and end not in sound))
    }


def _host_fix(backend: str) -> str:
    fix = (
        "No copy between devices works, so suspect the host first: turn PCIe ACS and the IOMMU off"
    )
    setting = BACKENDS[backend].without_peer_access
    return f"{fix}, or have the job do without peer access ({setting})." if setting else f"{fix}."


def _own(device: str, tried: dict[Pair, Finding]) -> Finding:
    ours = {pair: finding for pair, finding in tried.items() if device in pair}
    culprits = _culprits(tried)
    bad = {
        pair: finding
        for pair, finding in ours.items()
        if finding.verdict() != "healthy" and (device in culprits or not culprits & set(pair))
    }
    if bad:
        pair = max(bad, key=lambda pair: severity(bad[pair]))
        summary = f"from {pair[0]} to {pair[1]}, {bad[pair].summary}"
        summary += f". {len(bad)} of its {len(ours)} paths failed" if len(bad) > 1 else ""
        summary += "" if device in culprits else ". Either end, or what joins them, may be at fault"
        finding = replace(bad[pair], summary=summary, signature=None)
        if finding.verdict() == "faulty" and not any(f.status == "pass" for f in tried.values()):
            return replace(finding, status="error", fix=_host_fix(device.partition(":")[0]))
        return finding
    good = {pair: finding for pair, finding in ours.items() if finding.status == "pass"}
    if not good:
        reasons = (finding.summary for finding in ours.values() if not finding.ran)
        return skipped(next(reasons, "no sound path to another device could be tried"))
    peers = sorted({end for pair in good for end in pair} - {device})
    direct = sum(finding.data["direct"] for finding in good.values())
    summary = f"copies with {text.truncated_list(peers)} are exact"
    summary += f"; {direct} of {len(good)} paths are direct"
    return passed(summary, peers=peers, direct=direct)


def check_pairs(pool: WorkerPool, results: list[DeviceResult], options: Options) -> None:
    sound = [o for o in results if not o.halted and o.verdict() == "healthy"]
    for check in (check for check in options.plan() if check.scope == "pair"):
        found: dict[str, Finding] = {}
        for backend in dict.fromkeys(result.target.backend for result in sound):
            group = [result for result in sound if result.target.backend == backend]
            if group[1:]:
                tried, untried = _try_all(pool, check, group, options)
                for name in (result.target.id for result in group):
                    own = _own(name, tried)
                    found[name] = max(own, untried.get(name, own), key=severity)
        for result in (result for result in results if not result.halted):
            alone = "it has no sound peer" if result in sound else "it has failed already"
            finding = found.get(result.target.id, skipped(alone))
            must_run = check.name in options.only or not result.probed
            result.findings[check.name] = require(finding) if must_run else finding
