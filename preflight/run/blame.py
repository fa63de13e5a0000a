"""Spares the hardware when the software is the likelier culprit."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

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
        if len(alike) < 2 or any(f and f.ran and f.signature != signature for f in tried):
            continue
        for outcome in alike:
            finding = outcome.findings[name]
            summary = f"{finding.summary}. All {len(alike)} devices that tried it failed alike"
            outcome.findings[name] = replace(finding, status="error", summary=summary, fix=_FIX)
