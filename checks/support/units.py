"""Runs the same work on every unit of a device, and names the units that are wrong or slow."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from preflight.backends.base.protocol import Array
from preflight.backends.base.units import MOVED, NEVER_RAN, UnitResults, Units
from preflight.core import limits, text
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options

_MAX_LAUNCHES = 8
_LOAD_SECONDS = 0.1  # at the deep level, the repeats grow until a launch takes this long
_GROWTH = 4
_MAX_UNITS_NAMED = 4
_NO_UNIT = {NEVER_RAN: "work that never ran", MOVED: "work that moved between units"}
_FIX_UNREACHED = "Check whether MPS, a CU mask or another process has reserved part of the device."
_FIX = (
    "A bug in the driver or in preflight's own kernel is more likely than a hardware fault. "
    "Please send a bug report with the JSON report, and try another device of the same model."
)
_TIMED_LAUNCHES = 3
_SHORTEST_NANOSECONDS = 50_000  # the timer is too coarse for less


class Work(NamedTuple):
    """A computation for every unit, and how to verify it."""

    run: Callable[[int], UnitResults]  # takes the number of repeats
    wrong: Callable[[Array], Array]  # returns a mask of the wrong rows


class _Tally(NamedTuple):
    """The units that ran the work, those that were wrong, and whether all gave one answer."""

    reached: set[int]
    wrong: set[int]
    unanimous: bool


def _tally(work: Work, count: int, repeats: int, deep: bool) -> _Tally:
    """Launch the work until it has run on every unit (long enough, if `deep`) or is wrong."""
    reached: set[int] = set()
    for _ in range(_MAX_LAUNCHES):
        started = time.perf_counter()
        units, rows = work.run(repeats)
        is_long_enough = not deep or time.perf_counter() - started > _LOAD_SECONDS
        reached.update(units[units >= 0].tolist())
        with np.errstate(all="ignore"):
            wrong = work.wrong(rows)
        if wrong.any():
            bits = np.ascontiguousarray(rows).view(np.uint8)
            return _Tally(reached, set(units[wrong].tolist()), bool((bits == bits[0]).all()))
        if len(reached) >= count and is_long_enough:
            break
        if not is_long_enough:
            repeats *= _GROWTH
    return _Tally(reached, set(), False)


def _culprits(noun: str, tallies: Mapping[str, _Tally], data: dict[str, Any]) -> Finding:
    """Return a failure that names the wrong units, and what each one got wrong."""
    kinds: dict[int, list[str]] = defaultdict(list)
    for name, tally in tallies.items():
        for unit in tally.wrong:
            kinds[unit].append(name)
    bad_units = sorted(kinds)
    named = [
        f"{_NO_UNIT.get(unit, f'{noun} {unit}')}, {text.listed(kinds[unit])}"
        for unit in bad_units[:_MAX_UNITS_NAMED]
    ]
    more = f"; and {len(bad_units) - _MAX_UNITS_NAMED} more" if bad_units[_MAX_UNITS_NAMED:] else ""
    share = f"{len(bad_units)} of {text.pluralize(data['units'], noun)}"
    summary = f"{share} gave wrong answers: {'; '.join(named)}{more}"
    data["wrong"] = [{"unit": unit, "kinds": kinds[unit]} for unit in bad_units]
    return failed("wrong-result", summary, data=data, signature=summary)


def judge(units: Units, works: Mapping[str, Sequence[Work]], options: Options) -> Finding:
    """Run each kind of work on all units, and return one finding."""
    tallies, absent = {}, {}
    count, noun = units.count(), units.noun
    repeats = units.usual_repeats if options.reaches("standard") else 1
    for name, cases in works.items():
        try:
            each = [_tally(work, count, repeats, options.level == "deep") for work in cases]
            # Prefer a case with one wrong unit to a case in which all units agree.
            tallies[name] = min(each, key=lambda t: (not t.wrong, t.unanimous, len(t.reached)))
        except Unavailable as reason:
            absent[name] = str(reason)
    if not tallies:
        raise Unavailable(next(iter(absent.values())))
    reached = min(len(tally.reached) for tally in tallies.values())
    data = {"units": count, "reached": reached, "kinds": list(tallies), "absent": absent}

    # If all units give the same wrong answer, a software bug is more likely than a defect.
    shared = [name for name, tally in tallies.items() if tally.unanimous and count > 1]
    if own := {name: t for name, t in tallies.items() if t.wrong and name not in shared}:
        return _culprits(noun, own, data)
    if shared:
        summary = f"all {noun}s agree with each other in {text.listed(shared)}, but not with NumPy"
        return Finding("error", summary, "wrong-result", _FIX, data, fails_if_peer_passes=True)
    share = f"{reached} of {text.pluralize(count, noun)}"
    summary = f"{share} gave the right answers in {text.listed(tallies)}"
    summary += f"; it has no {text.listed(absent, 'or')}" if absent else ""
    if reached < count and units.reaches_all:
        summary = f"only {share} could be reached, so the others were not checked"
        return warned("not-checked", summary, _FIX_UNREACHED, data=data)
    return passed(summary, **data)


class UnitSpeeds(NamedTuple):
    mhz: float | None  # the clock that the units really ran at
    slow: dict[int, float]  # for each slow unit, its speed as a share of the median


def measure_speeds(units: Units) -> UnitSpeeds:
    """Find the slow units. Use each one's best time, since another process can only slow it."""
    shares: dict[int, float] = {}
    mhz = None
    for _ in range(_TIMED_LAUNCHES):
        ids, rows = units.time_equal_work()
        timed = rows[ids >= 0].astype(float)
        best = {int(unit): timed[ids[ids >= 0] == unit, 0].min() for unit in set(ids[ids >= 0])}
        if not best or (usual := np.median(list(best.values()))) < _SHORTEST_NANOSECONDS:
            continue
        for unit, nanoseconds in best.items():
            shares[unit] = max(shares.get(unit, 0), float(usual / max(nanoseconds, 1)))
        mhz = round(float(np.median(1000 * timed[:, 1] / np.fmax(timed[:, 0], 1))))
    minimum = limits.MIN_UNIT_SPEED.value
    return UnitSpeeds(mhz, {unit: each for unit, each in sorted(shares.items()) if each < minimum})
