"""Judges each device against its neighbours, which share its software."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from preflight.finding import Finding
from preflight.run.examine import Outcome

_FIX = (
    "Suspect the driver, the libraries or preflight itself before the hardware: try another "
    "driver or image, and the same one on another host."
)


def _model(outcome: Outcome) -> tuple[str, str]:
    return outcome.target.backend, outcome.target.identity.name


def _peer_findings(outcome: Outcome, name: str, outcomes: list[Outcome]) -> list[Finding]:
    """What the other devices of the same model found in a check."""
    peers = (peer for peer in outcomes if peer is not outcome and _model(peer) == _model(outcome))
    return [peer.findings[name] for peer in peers if name in peer.findings]


def judge_by_peers(outcomes: list[Outcome]) -> None:
    _spare_common_failures(outcomes)
    _settle_doubts(outcomes)
    _warn_of_laggards(outcomes)


def _settle_doubts(outcomes: list[Outcome]) -> None:
    """A wrong answer that may be the software's is the device's if its twin gets it right."""
    for outcome in outcomes:
        for name, finding in outcome.findings.items():
            if not finding.fails_if_peer_passes:
                continue
            if any(peer.status == "pass" for peer in _peer_findings(outcome, name, outcomes)):
                summary = f"{finding.summary}. Another device of its model gets it right"
                outcome.findings[name] = replace(finding, status="fail", summary=summary, fix=None)
            else:
                summary = f"{finding.summary}. No other device shows that the software can work"
                outcome.findings[name] = replace(finding, summary=summary, fix=finding.fix or _FIX)


def _spare_common_failures(outcomes: list[Outcome]) -> None:
    """Where devices all fail a computation alike, keep the cause but make it an `error`.

    One device of the same model that computed something else shows that the software can work.
    """
    groups: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        for name, finding in outcome.findings.items():
            if finding.status == "fail" and finding.signature:
                groups[name, finding.signature].append(outcome)
    for (name, signature), alike in groups.items():
        peers = (peer for outcome in alike for peer in _peer_findings(outcome, name, outcomes))
        differing = (p.status == "pass" or p.signature not in (None, signature) for p in peers)
        if len(alike) < 2 or any(differing):
            continue
        for outcome in alike:
            finding = outcome.findings[name]
            summary = f"{finding.summary}. All {len(alike)} devices that tried it failed alike"
            outcome.findings[name] = replace(finding, status="error", summary=summary, fix=_FIX)


def _shortfalls(outcome: Outcome, name: str, outcomes: list[Outcome]) -> Iterator[str]:
    peers = _peer_findings(outcome, name, outcomes)
    for what, score in outcome.findings[name].scores.items():
        theirs = sorted(peer.scores[what].value for peer in peers if what in peer.scores)
        if theirs and score.value < score.least_share * (usual := theirs[(len(theirs) - 1) // 2]):
            yield f"{what}: {score.value:.4g}, where its neighbours have {usual:.4g}"


def _warn_of_laggards(outcomes: list[Outcome]) -> None:
    for outcome in outcomes:
        for name, finding in outcome.findings.items():
            if (
                finding.status == "pass"
                and finding.scores
                and (behind := list(_shortfalls(outcome, name, outcomes)))
            ):
                summary = "; ".join(behind)
                outcome.findings[name] = replace(
                    finding, status="warn", cause="degraded", summary=summary
                )
