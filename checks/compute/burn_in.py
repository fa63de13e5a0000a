"""Keep a device under full load for `--duration`, and verify every result."""

from __future__ import annotations

import itertools
import math
import time
from dataclasses import replace

from preflight.backends.base.gemm import Format, Load, LoadErrors
from preflight.backends.base.protocol import Arena, Device, allocating
from preflight.backends.base.sensors import optional
from preflight.checks.support import large_memory, matrices
from preflight.checks.support.load_sensors import LoadSensors
from preflight.checks.support.loaded_memory import LoadedMemory
from preflight.checks.support.matrices import RandomGemm
from preflight.core import limits, text
from preflight.core.finding import Finding, failed, passed, warned
from preflight.core.options import Options

# The host queues a batch of work, reads the sensors while it runs, and then looks for errors.
_GEMM_SECONDS, _MEMORY_TEST_SECONDS, _MAX_QUEUED = 0.2, 0.05, 256
_DEEPER, _BYTES_FOR_DEEPER = 4, 4 << 30  # longer sums let the host stay ahead of a fast GPU
_FAST_BATCHES, _OTHER_BATCHES = 24, 8  # in the fastest format, and then in another
# Every process of the host has the same monotonic clock, so all devices pause and resume together.
_STEP_PERIOD, _STEP_PAUSE = 10.0, 0.1
_FIX_UNREPEATABLE = (
    "Use the result of the check `gemm` instead. Its answers are exact in any order of summation."
)


def _prepare(device: Device, arena: Arena, options: Options) -> list[RandomGemm]:
    """Prepare a GEMM in the fastest format, and one in a format that the seed chooses."""
    now, formats = device.occupancy(), device.products.formats()
    size = matrices.largest_size(device, matrices.fitting_size(now, options))
    has_room = large_memory.allowed_bytes(now, options) >= _BYTES_FOR_DEEPER
    is_deeper = size == matrices.LARGEST and has_room and not now.system_memory
    depth = size * (_DEEPER if is_deeper else 1)

    def prepare(form: Format) -> RandomGemm:
        return matrices.of_random_floats(device, arena, form, size, depth, options.seed)

    chosen = dict.fromkeys([formats[-1], formats[options.seed % len(formats)]])
    return list(matrices.in_each_format(chosen, prepare))


def _failure(device: Device, work: RandomGemm, errors: LoadErrors) -> Finding | None:
    if errors.memory:
        return large_memory.error_finding(
            "memory-fault", "in half of the memory, under load", errors.memory
        )
    if not errors.products:
        return None
    form, row = work.gemm.form, matrices.first_wrong_row(work.first, errors.products)
    summary = f"a GEMM result in {form} changed when it was repeated, first in row {row}"
    data = {"format": form, "row": row}
    if device.products.is_repeatable:
        return failed("wrong-result", summary, data=data, signature=f"repeats in {form}")
    summary += f", but {device.products.library} does not guarantee identical results"
    return warned("wrong-result", summary, _FIX_UNREPEATABLE, data=data)


def _times(wanted_seconds: float, each_seconds: float) -> int:
    return min(max(int(wanted_seconds / each_seconds), 1), _MAX_QUEUED)


class _BurnIn:
    def __init__(self, device: Device, load: Load, prepared: list[RandomGemm]) -> None:
        self._device = device
        self._load = load
        self._prepared = prepared
        self.sensors = LoadSensors(device.sensors)
        self.gemms = 0
        self.seconds = 0.0
        self.failure: Finding | None = None
        self.warning: Finding | None = None  # after which the load goes on

    def _finish(self, work: RandomGemm) -> None:
        found = _failure(self._device, work, self._load.finish())
        if found and found.status == "warn":
            self.warning = self.warning or found
        else:
            self.failure = self.failure or found

    def gemm_seconds(self, work: RandomGemm) -> float:
        def once() -> None:
            self._load.repeat(work.gemm, work.first, 1)
            self._finish(work)

        return matrices.wall_seconds(once)

    def run(self, memory: LoadedMemory, gemm_seconds: list[float], end: float) -> None:
        def test_once() -> None:
            memory.test(1)
            self._finish(self._prepared[0])

        test_seconds = matrices.wall_seconds(test_once)
        # Where GEMMs and the memory test take turns, a long pass would let the matrix units rest.
        if (pieces := math.ceil(test_seconds / _MEMORY_TEST_SECONDS)) > 1:
            memory.verify()
            self._finish(self._prepared[0])
            memory.divide(pieces)
            test_seconds /= pieces
        passes, is_warm = _times(_MEMORY_TEST_SECONDS, test_seconds), False
        for turn in itertools.cycle([0] * _FAST_BATCHES + [-1] * _OTHER_BATCHES):
            work, each, started = self._prepared[turn], gemm_seconds[turn], time.monotonic()
            resume = (started // _STEP_PERIOD + 1) * _STEP_PERIOD
            left = resume - _STEP_PAUSE - started
            is_last = left < max(_GEMM_SECONDS, each) + passes * test_seconds
            times = _times(left if is_last else _GEMM_SECONDS, each)
            self._load.repeat(work.gemm, work.first, times)
            reading = self.sensors.read() if is_warm else None  # clocks need a moment to rise
            memory.test(0 if is_last else passes)
            self._finish(work)
            self.gemms += times
            self.seconds += (seconds := time.monotonic() - started)
            self.sensors.add(reading, seconds)
            self.failure = self.failure or self.sensors.alarm()
            if self.failure or time.monotonic() >= end:
                break
            # With a limit on the queue, the last batch can end long before the pause is due.
            pause = resume - time.monotonic()
            is_pause_due = is_last and 0 < pause < 2 * _STEP_PAUSE + each
            if is_pause_due:
                time.sleep(pause)
            is_warm = not is_pause_due
        memory.verify()
        self._finish(work)


def _digests(device: Device, prepared: list[RandomGemm], seed: int) -> dict[str, str]:
    """Put a digest's inputs into its name. A library adapts to the number of units."""
    units = f"{optional(device.units.count)} {device.units.noun}s"
    library = device.products.library
    return {
        f"a GEMM result in {form} ({size} by {depth}, seed {seed}, {units}, {library})": digest
        for (form, size, depth, *_), _, digest, _ in prepared
        if device.products.is_repeatable
    }


def _why_weak(device: Device, power_percent: float | None) -> str | None:
    """Say why a pass proves little about cooling and power."""
    reasons = []
    if power_percent and power_percent < 100 * limits.MIN_POWER_UNDER_LOAD.value:
        reasons.append(f"it drew only {power_percent:.0f}% of its power limit")
    if device.products.why_untuned:
        reasons.append(f"it used {device.products.library}, {device.products.why_untuned}")
    if not reasons:
        return None
    return f"the load may be too weak to show a fault of cooling or power: {'; '.join(reasons)}"


def _judge(device: Device, options: Options) -> Finding:
    end = time.monotonic() + options.duration
    with allocating(device) as arena:
        load, prepared = device.products.load(arena), _prepare(device, arena, options)
        if implausible := [work.gemm.form for work in prepared if not work.is_plausible]:
            summary = f"a GEMM result in {text.listed(implausible)} is far from NumPy's"
            return Finding("error", summary, "wrong-result", fails_if_peer_passes=True)
        burn_in = _BurnIn(device, load, prepared)
        # Do this before the memory test takes the memory, since a first repeat may allocate some.
        gemm_seconds = [burn_in.gemm_seconds(work) for work in prepared]
        _, wanted = large_memory.bytes_wanted(before := device.occupancy(), options)
        chunks = large_memory.allocate(device, arena, wanted)
        burn_in.run(LoadedMemory(device, load, chunks, options.seed), gemm_seconds, end)

    nbytes, forms = sum(chunk.nbytes for chunk in chunks), [work.gemm.form for work in prepared]
    summary = (
        f"{text.pluralize(burn_in.gemms, 'GEMM')} in {text.listed(forms)} gave identical "
        f"results, during a memory test of {text.size(nbytes)}"
    )
    metrics = {**burn_in.sensors.metrics(), "loaded_seconds": round(burn_in.seconds, 2)}
    metrics.update(large_memory.coverage(nbytes, before))
    finding = burn_in.failure or burn_in.warning or burn_in.sensors.warning()
    finding = finding or passed(summary, bytes=nbytes)
    digests = {} if burn_in.failure else _digests(device, prepared, options.seed)
    weakness = _why_weak(device, metrics["peak_power_percent"])
    return replace(finding, metrics=metrics, digests=digests, note=weakness)


def run(device: Device, options: Options) -> Finding:
    return matrices.with_library(device, _judge(device, options))
