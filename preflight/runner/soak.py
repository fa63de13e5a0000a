"""The rounds of the deep level: their number, their seeds, and their summary."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from preflight.core import text
from preflight.core.finding import Finding, passed
from preflight.core.options import Options
from preflight.process.run_context import RunContext


class Soak:
    """Counts the rounds on one device."""

    def __init__(self, context: RunContext, options: Options, label: str) -> None:
        self._context = context
        self._options = options
        self._label = label
        self._started = self._now()
        self._hottest: float | None = None
        self.round = 1  # the first round is the ordinary run
        context.span = context.span or (time.monotonic(), options.duration)

    def _now(self) -> float:
        """A clock that stands still while the job is suspended, since there is no load then."""
        return time.monotonic() - self._context.suspended[self._label]

    def rounds(self, may_go_on: Callable[[], bool]) -> Iterator[Options]:
        seeds, longest = random.Random(self._options.seed), 0.0
        while may_go_on() and (now := self._now()) < self._started + self._options.duration:
            if 0 < self._context.remaining() < 2 * longest:  # end early, and avoid a timeout
                return
            self.round += 1
            yield replace(self._options, seed=seeds.getrandbits(32))
            longest = max(longest, self._now() - now)

    def note(self, readings: list[Finding]) -> None:
        seen = [self._hottest, *(reading.metrics.get("celsius") for reading in readings)]
        self._hottest = max(filter(None, seen), default=None)

    def finding(self, interruption: Finding | None) -> Finding:
        seconds = self._now() - self._started
        summary = f"{text.pluralize(self.round, 'round')} in {text.duration(round(seconds))}"
        summary += f", at up to {self._hottest} C" if self._hottest else ""
        data = {"rounds": self.round, "hottest_celsius": self._hottest}
        if interruption:
            summary = f"interrupted after {summary}; the checks show what was found until then"
            return replace(interruption, summary=summary, data=data, seconds=seconds)
        return replace(passed(summary, **data), seconds=seconds)
