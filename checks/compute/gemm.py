"""Check that a large matrix multiplication (GEMM) is exact, and measure its speed."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from preflight.backends.base.gemm import Format, Peak, Product, decode, largest_sum
from preflight.backends.base.protocol import Arena, Array, Device, allocating, fetch
from preflight.backends.base.sensors import optional
from preflight.checks.support import checksums, large_memory, matrices, slowness, units
from preflight.core import comparison, limits, metrics, text
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding, failed
from preflight.core.options import Options

_TRY_SECONDS, _MAX_TIMES = 0.03, 256
_TRIES, _ENOUGH_SECONDS = 3, 0.3  # in each of the two measurements
_LOAD_SECONDS = 0.5  # before that, so that a card at its power limit has lowered its clock
_MAX_REPEATS, _REPEAT_SECONDS = 128, 0.5  # in each format
_CLOCK_TRIES, _CLOCK_PAUSE = 10, 0.05
_JUDGED_FORMATS = ("fp16", "bf16")  # in fp32, healthy cards reach as little as 38% of their peak
_FIX_SLOW = "Check its clock settings, power and cooling. Results are correct, but jobs run slower."


def _best_rate(device: Device, gemm: Product, times: int) -> float:
    """Return the best GFLOP/s of a few tries, since a disturbance can only lower it."""
    end = time.perf_counter() + _ENOUGH_SECONDS
    seconds = [matrices.timed(device, gemm, times)]
    while len(seconds) < _TRIES and time.perf_counter() < end:
        seconds.append(matrices.timed(device, gemm, times))
    return 2 * gemm.size**3 / max(min(seconds), 1e-9) / 1e9


def _wrong_result(
    device: Device, gemm: Product, result: Array, wrong: checksums.Mismatch
) -> Finding:
    size, library = gemm.size, device.products.library
    summary = f"a GEMM of size {size} in {gemm.form} is wrong in {wrong}"
    data = {
        "format": gemm.form,
        "rows": [int(wrong.rows[0]), int(wrong.rows[-1])],
        "columns": [int(wrong.columns[0]), int(wrong.columns[-1])],
        **wrong.first,
    }
    if 2 * min(len(wrong.rows), len(wrong.columns)) > size:
        matrices.timed(device, gemm)
        if fetch(device, gemm.out).tobytes() == result.tobytes():  # as a software bug would be
            summary += f". With {library}, most of it is wrong, in the same way each time"
            return Finding("error", summary, "wrong-result", data=data, fails_if_peer_passes=True)
    return failed("wrong-result", summary, data=data, signature=summary)


class _Trial:
    """The GEMMs of one size, in each format."""

    def __init__(self, device: Device, size: int, seed: int, is_loaded: bool) -> None:
        self._device, self._size, self._seed = device, size, seed
        self._is_loaded = is_loaded  # its rates will be compared, so they need a steady state
        self._inputs = functools.lru_cache(maxsize=1)(self._make_inputs)
        self.rates: dict[Format, float] = {}
        self.states: list[slowness.State] = []
        self.repeats = 0

    def _make_inputs(
        self, limit: int, by_columns: tuple[bool, bool]
    ) -> tuple[list[Array], checksums.Checksums]:
        random = np.random.default_rng(self._seed)
        stored = checksums.integers(random, self._size, limit)
        return stored, checksums.Checksums(random, *matrices.as_factors(stored, by_columns))

    def _repeat(self, arena: Arena, exact: Product, gemm: Product, once: float) -> Finding | None:
        """Have the device compare many results with the exact one, to find a rare error."""
        if (load := optional(self._device.products.load, arena)) is None:
            return None
        times = min(max(int(_REPEAT_SECONDS / once), 1), _MAX_REPEATS)
        load.repeat(gemm, exact.out, times)
        self.repeats += times
        errors = load.finish()
        if errors.memory:
            return large_memory.error_finding("memory-fault", "in a GEMM result", errors.memory)
        if not errors.products:
            return None
        row = matrices.first_wrong_row(exact.out, errors.products)
        summary = f"a GEMM of size {gemm.size} in {gemm.form} was exact once"
        summary += f", but was wrong in row {row} when it was repeated"
        data = {"format": gemm.form, "row": row}
        return failed("wrong-result", summary, data=data, signature=f"repeats in {gemm.form}")

    def _load(self, gemm: Product, times: int) -> None:
        """Keep the device at work, and read its sensors while the last batch runs."""
        end = time.perf_counter() + _LOAD_SECONDS
        while self._is_loaded and time.perf_counter() < end:
            matrices.timed(self._device, gemm, times)
        self._device.products.multiply(gemm, times if self._is_loaded else 1)
        self.states.append(slowness.read(self._device.sensors))

    def run(self, form: Format) -> Finding | None:
        """Return a failure, or else record the format's rate."""
        device, products = self._device, self._device.products
        stored, sums = self._inputs(
            largest_sum(products.result_format(form)), products.transposed(form)
        )
        with allocating(device) as arena:
            exact = matrices.of_integers(device, arena, form, stored)
            once = matrices.wall_seconds(functools.partial(matrices.timed, device, exact))
            result = fetch(device, exact.out)
            if wrong := sums.mismatch(decode(result)):
                return _wrong_result(device, exact, result, wrong)
            gemm = exact._replace(out=matrices.new_result(device, arena, form, self._size))
            times = min(math.ceil(_TRY_SECONDS / once), _MAX_TIMES)
            self._load(gemm, times)
            first = _best_rate(device, gemm, times)
            if failure := self._repeat(arena, exact, gemm, once):
                return failure
            # A device counts as slow only if a second measurement agrees.
            self.rates[form] = max(first, _best_rate(device, gemm, times))
        return None


def _with_clock(
    device: Device, states: list[slowness.State]
) -> tuple[slowness.State, units.UnitSpeeds | None]:
    """Return the readings with the clock that the units measure for themselves, if they can.

    A power limit may hold the clock down for a moment after the load, so a low one is read again.
    """
    state, timed = max(reversed(states), key=lambda each: each.clocks.mhz or 0), None
    for _ in range(_CLOCK_TRIES):
        if not (timed := optional(units.measure_speeds, device.units)) or not timed.mhz:
            break
        state = state._replace(clocks=state.clocks._replace(mhz=round(timed.mhz)))
        if not state.has_low_clock():
            break
        time.sleep(_CLOCK_PAUSE)
    return state, timed


def _peaks(
    device: Device, forms: list[Format], mhz: int | None
) -> tuple[dict[Format, Peak], str | None]:
    """Return the peak in each format, or the reason why there is none."""
    try:
        peaks = {form: device.products.peak(form, mhz or 0) for form in forms}
    except Unavailable as reason:
        return {}, str(reason)
    return (peaks, None) if mhz else ({}, "the driver does not report its highest clock")


def _too_far_from_peak(rates: dict[Format, float], peaks: dict[Format, Peak]) -> Iterator[str]:
    for form in (form for form in _JUDGED_FORMATS if form in peaks):
        rate, peak = rates[form], peaks[form]
        if rate < limits.MIN_GEMM_OF_PEAK.value * peak.lowest:
            yield f"{form} reaches {rate / 1000:.1f} TFLOP/s, {rate / peak.rate:.0%} of its peak"


def _slow_units(device: Device, timed: units.UnitSpeeds | None) -> Iterator[str]:
    if timed and timed.slow:
        named = [f"{device.units.noun} {unit} at {share:.0%}" for unit, share in timed.slow.items()]
        yield f"slower than the other {device.units.noun}s: {text.truncated_list(named, 4)}"


def _why_not_judged(device: Device, size: int, is_shared: bool) -> str | None:
    if is_shared:
        return slowness.SHARED
    if not device.products.is_tuned:
        return f"the share that {device.products.library} should reach is not known"
    return slowness.TOO_SMALL if size < matrices.LARGEST else None


def _judge(device: Device, options: Options) -> Finding:
    fitting = matrices.fitting_size(device.occupancy(), options)
    size = matrices.largest_size(device, fitting)
    is_shared = large_memory.is_shared(device)
    is_loaded = size == matrices.LARGEST and not is_shared
    trial = _Trial(device, size, options.seed, is_loaded)
    for failure in filter(None, matrices.in_each_format(device.products.formats(), trial.run)):
        return failure
    is_shared = is_shared or large_memory.is_shared(device)
    rates, (state, timed) = trial.rates, _with_clock(device, trial.states)
    peaks, why_unrated = _peaks(device, list(rates), state.clocks.max_mhz)
    # The driver's reading of the clock counts only under load, since an idle device lowers it.
    mhz = state.clocks.mhz if is_loaded or (timed and timed.mhz) else None
    state = state._replace(clocks=state.clocks._replace(mhz=mhz))
    # A small GEMM is not at full speed. Ignore its rate if only a slow host kept it small.
    longest_seconds = 2 * size**3 / 1e9 / min(rates.values())
    values = {
        **{f"{form}_{metrics.ARITHMETIC}": round(rate, 1) for form, rate in rates.items()},
        metrics.SIZE: size,
        metrics.SIZE_CLASS: fitting,  # a slow device gets a smaller size, and is still compared
        metrics.SHARED: int(is_shared),
        metrics.TOO_SMALL: int(size < fitting and matrices.may_double(2 * longest_seconds)),
        "mhz": mhz,
        "power_limit_watts": round(state.power.milliwatts / 1000) if state.power else None,
        "power_limit_percent": state.power_percent(),
        "verified_repeats": trial.repeats,
    }
    expected = {f"{form}_{metrics.ARITHMETIC}": peak.rate for form, peak in peaks.items()}
    speeds = ", ".join(f"{form} {rate:,.0f}" for form, rate in rates.items())
    # A device that its own slowness kept at a smaller size is still judged.
    judged_size = size if values[metrics.TOO_SMALL] else fitting
    finding = Finding(
        "pass",
        f"exact at size {size}; GFLOP/s: {speeds}",
        data={"slow_units": list(timed.slow) if timed else []},
        metrics=values,
        expected={**expected, "mhz": state.clocks.max_mhz},
        not_judged=slowness.not_judged(
            why_unrated or _why_not_judged(device, judged_size, is_shared)
        ),
        slowed_by=state.reason(),
    )
    notes = [] if finding.not_judged else list(_too_far_from_peak(rates, peaks))
    if state.has_low_clock() and not is_shared:
        notes.append(f"its clock is {mhz} MHz, where the highest is {state.clocks.max_mhz} MHz")
    if notes := [*notes, *_slow_units(device, timed)]:
        summary = comparison.with_reason("; ".join(notes), finding.slowed_by)
        return replace(finding, status="warn", summary=summary, cause="degraded", fix=_FIX_SLOW)
    if finding.slowed_by:
        return replace(finding, summary=f"{finding.summary}; with {finding.slowed_by}")
    return finding


def run(device: Device, options: Options) -> Finding:
    return matrices.with_library(device, _judge(device, options))
