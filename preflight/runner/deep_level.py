"""The rounds of the deep level: their number, their seeds, their loads, and their summary."""

from __future__ import annotations

import math
import operator
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from preflight.core import text
from preflight.core.finding import Finding, passed
from preflight.core.options import Options
from preflight.process.run_context import RunContext

_LOAD_PER_PROBE = 50  # the probes leave a device idle much of the time, so they get 2% of it
_LONGEST_LOAD = 60.0  # the counters are read after each
_SHORTEST_LOAD = 5.0
# For each metric: how to combine its values over the whole run, and its text in the summary.
_TOTALS: dict[str, tuple[Callable[[float, float], float], str]] = {
    "celsius": (max, "at up to {:g} C"),
    "peak_watts": (max, "peak power {:g} W"),
    "peak_power_percent": (max, "{:g}% of its limit"),
    "lowest_mhz": (min, "lowest clock {:g} MHz"),
    "throttled_seconds": (operator.add, "throttled for {:.0f} s"),
    "loaded_seconds": (operator.add, "under full load for {:.0f} s"),
}


class Rounds:
    """Counts the rounds on one device. A round runs the probes, and then the burn-in."""

    def __init__(
        self, context: RunContext, options: Options, label: str, probe_seconds: float
    ) -> None:
        self._context = context
        self._options = options
        self._label = label
        self._started = self._now()
        self._probe_seconds = probe_seconds  # the longest that a round's probes have taken
        self._round_started = self._started
        self._load_seeds = random.Random(f"loads {options.seed}")
        self._has_loaded = False
        self._totals: dict[str, float] = {}
        self.number = 1  # the probes of the first round are the ordinary run
        context.span = context.span or (time.monotonic(), options.duration)

    def _now(self) -> float:
        """Return the time, without the periods in which the job was suspended."""
        return time.monotonic() - self._context.suspended[self._label]

    def _left(self) -> float:
        """Return the time that is left. It ends early if that avoids a timeout."""
        margin = 2 * self._probe_seconds + (_SHORTEST_LOAD if self._has_loaded else 0)
        before_timeout = (
            self._context.remaining() - margin if self._context.remaining() else math.inf
        )
        return min(self._started + self._options.duration - self._now(), before_timeout)

    def probes(self, may_go_on: Callable[[], bool]) -> Iterator[Options]:
        seeds = random.Random(self._options.seed)
        while may_go_on() and self._left() > 0:
            self.number += 1
            self._round_started = self._now()
            yield replace(self._options, seed=seeds.getrandbits(32))

    def loads(self, may_go_on: Callable[[], bool]) -> Iterator[Options]:
        """Yield the options of this round's loads. The nth load has one seed on all devices."""
        self._probe_seconds = max(self._probe_seconds, self._now() - self._round_started)
        end = self._now() + max(_LOAD_PER_PROBE * self._probe_seconds, _SHORTEST_LOAD)
        while may_go_on():
            is_first, self._has_loaded = not self._has_loaded, True
            left, round_seconds = self._left(), 2 * self._probe_seconds + _SHORTEST_LOAD
            if not is_first and (left <= 0 or (self._now() >= end and left > round_seconds)):
                return
            seconds = max(left, 0) if left < _LONGEST_LOAD + _SHORTEST_LOAD else _LONGEST_LOAD
            seed = self._options.seed if is_first else self._load_seeds.getrandbits(32)
            yield replace(self._options, seed=seed, duration=seconds)

    def note(self, findings: list[Finding]) -> None:
        for finding in findings:
            for name, (combine, _) in _TOTALS.items():
                if (value := finding.metrics.get(name)) is not None:
                    known = self._totals.get(name)
                    self._totals[name] = value if known is None else combine(known, value)

    def finding(self, interruption: Finding | None) -> Finding:
        seconds = self._now() - self._started
        parts = [f"{text.pluralize(self.number, 'round')} in {text.duration(round(seconds))}"]
        parts += [
            words.format(self._totals[n]) for n, (_, words) in _TOTALS.items() if n in self._totals
        ]
        summary = ", ".join(parts)
        data = {"rounds": self.number, "hottest_celsius": self._totals.get("celsius")}
        metrics = {
            name: round(value, 2) for name, value in self._totals.items() if name != "celsius"
        }
        if interruption:
            summary = f"interrupted after {summary}; the checks show what was found until then"
        finding = replace(interruption, summary=summary) if interruption else passed(summary)
        return replace(finding, data=data, metrics=metrics, seconds=seconds)
