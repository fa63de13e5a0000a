"""Compares metrics with their earlier values. Each rule also brings those values up to date.

A rule returns a pass if it had something to compare and found nothing, and otherwise a skip.
Its `command` is the `preflight history` command that the fix suggests.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from preflight.core import comparison, text
from preflight.core.comparison import Sample
from preflight.core.finding import Finding, passed, skipped, warned
from preflight.core.options import Options

_KEPT_RATES = 20
_FIX_COUNTER = "If the counter keeps growing, check the hardware. To see its changes, run: {}"
_FIX_RATE = "Check the device's cooling, power and links. To accept this rate as normal, run: {}"
_FIX_COUNT = "Check the cables and the switch ports. To accept this number as normal, run: {}"


def _compared(samples: Sequence[Sample], kind: str) -> list[Sample]:
    return [s for s in samples if s.metric.kind == kind and comparison.is_compared(s, "history")]


def _finding(compared: Sequence[Sample], notes: list[str], cause: str, fix: str) -> Finding:
    if notes:
        return warned(cause, "; ".join(notes), fix)
    return passed("") if compared else skipped("")


def counters(
    samples: Sequence[Sample], past: dict[str, tuple[float, int]], now: int, command: str
) -> Finding:
    """Compare counters with their last values, which `past` holds together with their times."""
    found, notes = [sample for sample in samples if sample.metric.kind == "counter"], []
    for sample in found:
        label = text.printable(sample.label)
        before, then = past.get(label, (sample.value, now))
        past[label] = (sample.value, now)
        if note := comparison.growth(sample, before, now - then):
            notes.append(note)
    return _finding(found, notes, "degraded", _FIX_COUNTER.format(command))


def rates(
    samples: Sequence[Sample], past: dict[str, list[float]], options: Options, command: str
) -> Finding:
    found, notes = _compared(samples, "rate"), []
    for sample in found:
        earlier = past.setdefault(f"{sample.label}, {options.memory}, {sample.setting}", [])
        values = [*earlier, sample.value]
        usual, minimum = comparison.usual_and_minimum(sample.metric, "history", values)
        if sample.value < minimum:  # it is not kept, or a slow rate would become the usual one
            notes.append(f"{sample}, but it used to reach {text.figure(usual)}")
        else:
            earlier[:] = values[-_KEPT_RATES:]
    return _finding(found, notes, "degraded", _FIX_RATE.format(command))


def counts(
    samples: Sequence[Sample], past: dict[str, tuple[float, float]], cause: str, command: str
) -> tuple[Finding, bool]:
    """Compare counts with their highest values. Also tell whether one has fallen once more."""
    found, notes, has_fallen_again = _compared(samples, "count"), [], False
    for sample in found:
        highest, last = past.get(sample.label, (sample.value, sample.value))
        past[sample.label] = (max(highest, sample.value), sample.value)
        values = [highest, sample.value]
        usual, minimum = comparison.usual_and_minimum(sample.metric, "history", values)
        if sample.value < minimum:
            notes.append(f"{sample}, but it used to have {text.figure(usual)}")
            has_fallen_again |= sample.value < last < highest
    finding = _finding(found, notes, cause, _FIX_COUNT.format(command))
    # A count that this run could not read may still be too low.
    labels = {sample.label for sample in found}
    is_unknown = any(last < highest for name, (highest, last) in past.items() if name not in labels)
    if is_unknown and not notes:
        finding = replace(finding, status="skip")
    return finding, has_fallen_again
