"""Runs a GEMM of integers in one format after another, verifies it, and measures its rate."""

from __future__ import annotations

import functools
import math
import time

import numpy as np

from preflight.backends.base.gemm import Format, Product, decode, largest_sum
from preflight.backends.base.protocol import Arena, Array, Device, allocating, fetch
from preflight.backends.base.sensors import optional
from preflight.checks.support import checksums, large_memory, matrices, slowness
from preflight.core.finding import Finding, failed

_TRY_SECONDS, _MAX_TIMES = 0.03, 256
_TRIES, _ENOUGH_SECONDS = 3, 0.3  # in each of the two measurements
_LOAD_SECONDS = 0.5  # before that, so that a card at its power limit has lowered its clock
_MAX_REPEATS, _REPEAT_SECONDS = 128, 0.5  # in each format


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


class Trial:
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
