"""Judges each device against its neighbours, which share its software."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from preflight.checks import FRAMEWORKS
from preflight.run.examine import Outcome

_FIX = (
    "Suspect the driver, the libraries or preflight itself before the hardware: try another "
    "driver or image, and the same one on another host."
)


def _model(outcome: Outcome) -> tuple[str, str]:
    return outcome.target.backend, outcome.target.identity.name


def spare_common_failures(outcomes: list[Outcome]) -> None:
    """Where devices all fail a computation alike, keep the cause but make it an `error`.

    One device of the same model that did otherwise shows that the software can work.
    """
    groups: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        for name, finding in outcome.findings.items():
            if finding.status == "fail" and finding.signature:
                groups[name, finding.signature].append(outcome)
    for (name, signature), alike in groups.items():
        models = set(map(_model, alike))
        tried = [peer.findings.get(name) for peer in outcomes if _model(peer) in models]
        # One witness is enough against a framework: its compiler is likelier wrong than a chip.
        enough = 1 if name in FRAMEWORKS else 2
        if len(alike) < enough or any(f and f.ran and f.signature != signature for f in tried):
            continue
        for outcome in alike:
            finding = outcome.findings[name]
            others = (
                f"All {len(alike)} devices that tried it failed alike"
                if alike[1:]
                else "No other device shows that the framework can get it right"
            )
            summary = f"{finding.summary}. {others}"
            outcome.findings[name] = replace(finding, status="error", summary=summary, fix=_FIX)


def _shortfalls(outcome: Outcome, name: str, outcomes: list[Outcome]) -> Iterator[str]:
    peers = [
        o.findings.get(name) for o in outcomes if o is not outcome and _model(o) == _model(outcome)
    ]
    for what, score in outcome.findings[name].scores.items():
        theirs = sorted(peer.scores[what].value for peer in peers if peer and what in peer.scores)
        if theirs and score.value < score.least_share * (usual := theirs[(len(theirs) - 1) // 2]):
            yield f"{what}: {score.value:.4g}, where its neighbours have {usual:.4g}"


def warn_of_laggards(outcomes: list[Outcome]) -> None:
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
