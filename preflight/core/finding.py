"""What a check returns: a result, and what the supervisor needs to know about it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from preflight.core.causes import CAUSES, EXIT_CODES, Verdict
from preflight.core.report import CheckResult, Status


class Score(NamedTuple):
    """A figure that devices of one model should share."""

    value: float
    least_share: float  # of the others' median; below it, the device gets a warning


@dataclass(frozen=True)
class Finding:
    status: Status
    summary: str
    cause: str | None = None
    fix: str | None = None
    data: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    # False when the check could not do its work, whatever its status.
    ran: bool = True
    # Nothing more should be tried on this device.
    halts: bool = False
    # Equal on two devices when they failed a computation in the same way.
    signature: str | None = None
    # An `error` that becomes a failure if a device of the same model passes the check.
    fails_if_peer_passes: bool = False
    # Whether anyone else is using the device; None when that was not or cannot be seen.
    in_use: bool | None = None
    scores: dict[str, Score] = field(default_factory=dict)

    def verdict(self, strict: bool = False) -> Verdict:
        if self.status == "error":
            return "error"
        if self.status == "fail":
            return CAUSES[self.cause or "internal"].verdict
        return "environment" if strict and self.status == "warn" else "healthy"

    def result(self, name: str) -> CheckResult:
        fix = self.fix or (CAUSES[self.cause].fix if self.cause else None)
        seconds = round(self.seconds, 3)
        return CheckResult(
            name, self.status, self.cause, self.summary, fix, seconds, _strict(self.data)
        )


def passed(summary: str, **data: Any) -> Finding:
    return Finding("pass", summary, data=data)


def skipped(reason: str) -> Finding:
    return Finding("skip", reason, ran=False)


def failed(cause: str, summary: str, fix: str | None = None, **fields: Any) -> Finding:
    """A failure, or an `error` where the cause means that we could not tell."""
    status: Status = "error" if CAUSES[cause].verdict == "error" else "fail"
    return Finding(status, summary, cause, fix, **fields)


def warned(cause: str, summary: str, fix: str | None = None, **fields: Any) -> Finding:
    return Finding("warn", summary, cause, fix, **fields)


def severity(finding: Finding) -> tuple[int, bool, bool]:
    return EXIT_CODES[finding.verdict()], finding.status == "warn", finding.ran


def most_severe(findings: list[Finding]) -> Finding:
    """One finding for several: the gravest, with the words of all that are as grave."""
    first = max(findings, key=severity)
    alike = (finding.summary for finding in findings if severity(finding) == severity(first))
    return replace(first, summary="; ".join(dict.fromkeys(alike)))


def _strict(value: Any) -> Any:
    """The value as strict JSON holds it: a wrong result is often NaN, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_strict(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
