"""The one order of severity, which the gate, the formats and fleet all use."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, Protocol, get_args

from preflight.core.causes import CAUSES, EXIT_CODES, Verdict

Status = Literal["skip", "pass", "warn", "fail", "error"]
_STATUSES = get_args(Status)


class Outcome(Protocol):
    """A finding, or the result of a check in a report."""

    @property
    def status(self) -> Status: ...

    @property
    def cause(self) -> str | None: ...


def verdict_of(outcome: Outcome, strict: bool = False) -> Verdict:
    """Return the verdict that one outcome leads to. With `strict`, a warning counts too."""
    if outcome.status == "fail" and outcome.cause in CAUSES:
        return CAUSES[outcome.cause].verdict
    if outcome.status in ("fail", "error"):
        return "error"
    return "environment" if strict and outcome.status == "warn" else "healthy"


def severity(outcome: Outcome) -> tuple[int, int]:
    """A sort key that puts the most severe outcome last."""
    return EXIT_CODES[verdict_of(outcome)], _STATUSES.index(outcome.status)


def is_problem(outcome: Outcome) -> bool:
    return outcome.status not in ("pass", "skip")


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(["healthy", *verdicts], key=EXIT_CODES.__getitem__)


class HasVerdict:
    """A base class for the result of a command."""

    verdict: Verdict

    @property
    def ok(self) -> bool:
        return self.verdict == "healthy"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]
