"""Runs a check on every pair of sound devices, and works out which end is to blame."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import replace

from preflight import text
from preflight.checks import Check
from preflight.finding import Finding, gravest, passed, skipped
from preflight.options import Options
from preflight.run.crew import Crew
from preflight.run.examine import Outcome, require
from preflight.run.supervised import SupervisedDevice

# Each costs two deadlines. Three tell one bad device from a host where no link works.
_MOST_LOSSES = 3
_ALL_FAIL = (
    "No copy between devices works, so suspect the host before them: turn PCIe ACS and the IOMMU "
    "off, or have the job do without peer access (NCCL_P2P_DISABLE=1)."
)

Pair = tuple[str, str]


def _try_all(
    crew: Crew, check: Check, group: list[Outcome], options: Options
) -> dict[Pair, Finding]:
    """In one worker, since each context takes a good part of a second to make."""
    devices = SupervisedDevice(crew, *(outcome.target for outcome in group))
    tried: dict[Pair, Finding] = {}
    losses: Counter[str] = Counter()
    for pair in itertools.combinations((outcome.target for outcome in group), 2):
        if sum(losses.values()) >= 2 * _MOST_LOSSES or any(losses[end.id] > 1 for end in pair):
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
        if not crew.watch.remaining():
            break
    devices.close()
    return tried


def _own(device: str, tried: dict[Pair, Finding]) -> Finding:
    failing = {pair: finding for pair, finding in tried.items() if finding.verdict() != "healthy"}
    ours = {pair: finding for pair, finding in tried.items() if device in pair}
    # A device that is at one end of every failure, with several others, clears those others.
    culprits = set.intersection(*map(set, failing)) if failing else set()
    bad = [] if culprits and device not in culprits else [pair for pair in ours if pair in failing]
    if bad:
        finding = gravest([failing[pair] for pair in bad])
        pair = next(pair for pair in bad if failing[pair].cause == finding.cause)
        summary = f"from {pair[0]} to {pair[1]}, {failing[pair].summary}"
        summary += f". {len(bad)} of its {len(ours)} paths failed" if bad[1:] else ""
        summary += ". Either end, or what joins them, may be at fault" if len(culprits) > 1 else ""
        finding = replace(failing[pair], summary=summary, signature=None)
        if finding.verdict() == "faulty" and not any(f.status == "pass" for f in tried.values()):
            return replace(finding, status="error", fix=_ALL_FAIL)
        return finding
    good = {pair: finding for pair, finding in ours.items() if finding.status == "pass"}
    if not good:
        reasons = (finding.summary for finding in ours.values() if not finding.ran)
        return skipped(next(reasons, "no sound path to another device could be tried"))
    peers = sorted({end for pair in good for end in pair} - {device})
    direct = sum(finding.data["direct"] for finding in good.values())
    summary = f"copies with {text.few(peers)} are exact; {direct} of {len(good)} paths are direct"
    return passed(summary, peers=peers, direct=direct)


def check_pairs(crew: Crew, outcomes: list[Outcome], options: Options) -> None:
    sound = [o for o in outcomes if not o.halted and o.verdict() == "healthy"]
    for check in (check for check in options.plan() if check.scope == "pair"):
        found: dict[str, Finding] = {}
        for backend in dict.fromkeys(outcome.target.backend for outcome in sound):
            group = [outcome for outcome in sound if outcome.target.backend == backend]
            tried = _try_all(crew, check, group, options) if group[1:] else {}
            found.update({o.target.id: _own(o.target.id, tried) for o in group if tried})
        for outcome in (outcome for outcome in outcomes if not outcome.halted):
            alone = "it has no sound peer" if outcome in sound else "it has failed already"
            finding = found.get(outcome.target.id, skipped(alone))
            must_run = check.name in options.only or not outcome.probed
            outcome.findings[check.name] = require(finding) if must_run else finding
