"""Check that a large matrix multiplication (GEMM) is exact, and measure its speed."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from preflight.backends.base.gemm import Format, Product, decode, largest_sum
from preflight.backends.base.protocol import Array, Device, allocating, fetch
from preflight.backends.base.sensors import optional
from preflight.checks.support import checksums, large_memory, matrices, units
from preflight.core import limits, metrics, text
from preflight.core.finding import Finding, failed
from preflight.core.options import Options

_TRY_SECONDS, _MAX_TIMES = 0.03, 256
_TRIES, _MIN_TRIES, _ENOUGH_SECONDS = 5, 2, 0.6
_FIX_SLOW = "Check its cooling, power and clock settings. Results are correct, but jobs run slower."


def _gflop_per_s(device: Device, gemm: Product) -> float:
    """Return the best rate of a few tries, since a disturbance can only lower it."""
    once = matrices.wall_seconds(functools.partial(matrices.timed, device, gemm))
    times = min(math.ceil(_TRY_SECONDS / once), _MAX_TIMES)
    end = time.perf_counter() + _ENOUGH_SECONDS
    seconds: list[float] = []
    while len(seconds) < (_TRIES if time.perf_counter() < end else _MIN_TRIES):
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


def _measure(device: Device, size: int, seed: int) -> Finding | dict[Format, float]:
    """Return a failure, or the rate in each format."""
    products, measured = device.products, {}

    @functools.lru_cache(maxsize=1)
    def inputs(
        limit: int, by_columns: tuple[bool, bool]
    ) -> tuple[list[Array], checksums.Checksums]:
        random = np.random.default_rng(seed)
        stored = checksums.integers(random, size, limit)
        return stored, checksums.Checksums(random, *matrices.as_factors(stored, by_columns))

    def measure(form: Format) -> tuple[Format, float | Finding]:
        stored, sums = inputs(largest_sum(products.result_format(form)), products.transposed(form))
        with allocating(device) as arena:
            gemm = matrices.of_integers(device, arena, form, stored)
            rate, result = _gflop_per_s(device, gemm), fetch(device, gemm.out)
            wrong = sums.mismatch(decode(result))
            return form, _wrong_result(device, gemm, result, wrong) if wrong else rate

    for form, outcome in matrices.in_each_format(products.formats(), measure):
        if isinstance(outcome, Finding):
            return outcome
        measured[form] = outcome
    return measured


def _reasons_for_slowness(device: Device, timed: units.UnitSpeeds | None) -> Iterator[str]:
    power = optional(device.sensors.power_limit)
    if power and power.milliwatts < limits.MIN_POWER_LIMIT.value * power.default_milliwatts:
        limit, default = (milliwatts / 1000 for milliwatts in power)
        yield f"its power limit is {limit:.0f} W, where the default is {default:.0f} W"
    if timed and timed.slow:
        named = [f"{device.units.noun} {unit} at {share:.0%}" for unit, share in timed.slow.items()]
        yield f"slower than the other {device.units.noun}s: {text.truncated_list(named, 4)}"


def _judge(device: Device, options: Options) -> Finding:
    fitting = matrices.fitting_size(device.occupancy(), options)
    size = matrices.largest_size(device, fitting)
    measured = _measure(device, size, options.seed)
    if isinstance(measured, Finding):
        return measured
    timed = optional(units.measure_speeds, device.units)
    # A small GEMM is not at full speed. Ignore its rate if only a slow host kept it small.
    longest_seconds = 2 * size**3 / 1e9 / min(measured.values())
    values = {
        **{f"{form}_{metrics.ARITHMETIC}": round(rate, 1) for form, rate in measured.items()},
        metrics.SIZE: size,
        metrics.SIZE_CLASS: fitting,  # a slow device gets a smaller size, and is still compared
        metrics.SHARED: int(large_memory.is_shared(device)),
        metrics.TOO_SMALL: int(size < fitting and matrices.may_double(2 * longest_seconds)),
        "mhz": timed.mhz if timed else None,
    }
    speeds = ", ".join(f"{form} {rate:,.0f}" for form, rate in measured.items())
    summary = f"exact at size {size}; GFLOP/s: {speeds}"
    data = {"slow_units": list(timed.slow) if timed else []}
    finding = Finding("pass", summary, data=data, metrics=values)
    if reasons := "; ".join(_reasons_for_slowness(device, timed)):
        return replace(finding, status="warn", summary=reasons, cause="degraded", fix=_FIX_SLOW)
    return finding


def run(device: Device, options: Options) -> Finding:
    return matrices.with_library(device, _judge(device, options))
