"""Check that a large matrix multiplication (GEMM) is exact, and judge its speed."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace

from preflight.backends.base.gemm import Format, Peak
from preflight.backends.base.protocol import Device
from preflight.backends.base.sensors import optional
from preflight.checks.support import large_memory, matrices, slowness, units
from preflight.checks.support.gemm_trial import Trial
from preflight.core import comparison, limits, metrics, text
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding
from preflight.core.options import Options

_CLOCK_TRIES, _CLOCK_PAUSE = 10, 0.05
_JUDGED_FORMATS = ("fp16", "bf16")  # in fp32, healthy cards reach as little as 38% of their peak
_FIX_SLOW = (
    "Check the device's clock settings, power and cooling. Results are correct, but jobs run "
    "slower."
)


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
    return (peaks, None) if mhz else ({}, "the driver does not report the maximum clock")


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
    if not (is_shared or device.products.is_tuned):
        return f"the share of the peak that {device.products.library} should reach is not known"
    settings = {metrics.SHARED: is_shared, metrics.TOO_SMALL: size < matrices.LARGEST}
    return slowness.why_not_judged(settings)


def _judge(device: Device, options: Options) -> Finding:
    fitting = matrices.fitting_size(device.occupancy(), options)
    size = matrices.largest_size(device, fitting)
    is_shared = large_memory.is_shared(device)
    is_loaded = size == matrices.LARGEST and not is_shared
    trial = Trial(device, size, options.seed, is_loaded)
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
        note=slowness.not_judged(why_unrated or _why_not_judged(device, judged_size, is_shared)),
        slowed_by=state.reason(),
    )
    notes = [] if finding.note else list(_too_far_from_peak(rates, peaks))
    if state.has_low_clock() and not is_shared:
        notes.append(f"its clock is {mhz} MHz, but the maximum is {state.clocks.max_mhz} MHz")
    if notes := [*notes, *_slow_units(device, timed)]:
        summary = comparison.with_reason("; ".join(notes), finding.slowed_by)
        return replace(finding, status="warn", summary=summary, cause="degraded", fix=_FIX_SLOW)
    if finding.slowed_by:
        return replace(finding, summary=f"{finding.summary}; with {finding.slowed_by}")
    return finding


def run(device: Device, options: Options) -> Finding:
    return matrices.with_library(device, _judge(device, options))
