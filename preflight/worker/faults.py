"""In a worker: runs an unchanged check on a device that has been made to misbehave once."""

from __future__ import annotations

import os
import random
import signal
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from preflight import checks
from preflight.backends.base.memory_errors import MemoryErrors
from preflight.backends.base.pattern import Pattern
from preflight.backends.base.protocol import Array, Device, Distribution, Operation, Tensor, fetch
from preflight.backends.base.units import LANES, Chain, Format, InjectedFault, UnitResults
from preflight.checks.support.chains import CHAINS
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding
from preflight.core.options import Options
from preflight.core.selftest import FAULTS
from preflight.process.watchdog import guard

_HANG_DEADLINE = 0.5


class _Altered:
    def __init__(self, inner: object, **changes: object) -> None:
        self._inner = inner
        vars(self).update(changes)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)


class _Plant:
    """One fault. Each method returns what it changes in the device."""

    def __init__(self, device: Device, seed: int) -> None:
        self._device = device
        self._random = random.Random(seed)
        self.where: str | None = None  # set once the fault is in place
        self.shows: Callable[[dict[str, Any]], bool] = lambda _: True  # in a finding's data

    def _flip(self, tensors: Sequence[Tensor]) -> tuple[int, int]:
        """Any bit of the tensors, in the device's own memory. Returns its offset and place."""
        offset = rest = self._random.randrange(sum(tensor.nbytes for tensor in tensors))
        bit = self._random.randrange(8)
        for tensor in tensors:
            if 0 <= rest < tensor.nbytes:
                byte = Tensor(tensor.address + rest, (1,), np.dtype(np.uint8))
                self._device.upload(byte, fetch(self._device, byte) ^ np.uint8(1 << bit))
            rest -= tensor.nbytes
        self.where = f"bit {bit} at offset {offset:#x}"
        return offset, bit

    def _after_a_write(self, writes: int, shows: Callable[..., bool]) -> dict[str, object]:
        countdown = [self._random.randrange(writes)]

        def sweep(
            chunks: Sequence[Tensor], old: Pattern | None, new: Pattern | None
        ) -> MemoryErrors:
            errors = self._device.sweep(chunks, old, new)
            countdown[0] -= 1
            if countdown[0] == -1:
                place = self._flip(chunks)
                self.shows = lambda data: shows(data, *place)
            return errors

        return {"sweep": sweep}

    def buffer_bit(self) -> dict[str, object]:
        return self._after_a_write(2, lambda data, offset, _: data["offset"] == offset)

    def swept_bit(self) -> dict[str, object]:
        def shows(data: dict[str, Any], offset: int, bit: int) -> bool:
            planted = [offset // 8 * 8], 1 << offset % 8 * 8 + bit
            return (data["offsets"], int(data["bad_bits"], 16)) == planted

        return self._after_a_write(4, shows)

    def shifted_stream(self) -> dict[str, object]:
        def fill_random(distribution: Distribution, out: Tensor, seed: int) -> str:
            library = self._device.fill_random(distribution, out, seed)
            values, is_known = fetch(self._device, out), self._device.draws_philox
            self._device.upload(out, np.roll(values, 1) if is_known else values + np.float32(0.05))
            self.where = "by one place" if is_known else "by 0.05"
            return library

        return {"fill_random": fill_random}

    def sum_bit(self) -> dict[str, object]:
        countdown = [self._random.randrange(20)]

        def compute(operation: Operation, out: Tensor, *operands: Tensor) -> None:
            self._device.compute(operation, out, *operands)
            countdown[0] -= operation == "mul_add_sum"
            if countdown[0] == -1 and self.where is None:
                offset, _ = self._flip([out])
                where = np.unravel_index(offset // out.dtype.itemsize, out.shape)
                self.shows = lambda data: bool(data["where"] == where)

        return {"compute": compute}

    def _names(self, unit: int, kind: str, where: str) -> None:
        self.where = f"{self._device.units.noun} {unit}, {kind}, {where}"
        self.shows = lambda data: bool(data.get("wrong") == [{"unit": unit, "kinds": [kind]}])

    def unit_bit(self) -> dict[str, object]:
        units = self._device.units
        exact = [kind for kind in CHAINS if kind != "special"]
        countdown = [self._random.randrange(len(exact) - 1)]  # a chip may lack one

        def chain(kind: Chain, seed: int, steps: int, repeats: int) -> UnitResults:
            answers = units.chain(kind, seed, steps, repeats)
            countdown[0] -= kind in exact
            if countdown[0] >= 0 or self.where:
                return answers
            at, bit = self._random.randrange(steps * LANES), self._random.randrange(64)
            spoil = InjectedFault(int(self._random.choice(answers.units)), at, 1 << bit)
            answers = units.chain(kind, seed, steps, repeats, spoil)
            if spoil.unit in answers.units:
                self._names(spoil.unit, CHAINS[kind][0], f"bit {bit} of step {at // LANES}")
            return answers

        return {"units": _Altered(units, chain=chain)}

    def product_bit(self) -> dict[str, object]:
        units = self._device.units

        def multiply(form: Format, a: Array, b: Array, repeats: int) -> UnitResults:
            answers = units.multiply(form, a, b, repeats)
            if self.where is None:
                # Not a zero, whose sign is no error.
                row, column = self._random.choice(np.argwhere(answers.rows))
                bit = self._random.randrange(8 * answers.rows.itemsize)
                bits = answers.rows.view(f"u{answers.rows.itemsize}")
                bits[row, column] ^= bits.dtype.type(1 << bit)
                self._names(int(answers.units[row]), form, f"bit {bit} of value {column}")
            return answers

        return {"units": _Altered(units, multiply=multiply)}

    def hang(self) -> dict[str, object]:
        with guard("the planted hang", deadline=_HANG_DEADLINE):
            while True:
                signal.pause()

    def abort(self) -> dict[str, object]:
        with guard("the planted abort"):
            os.abort()


def plant(fault: str, device: Device, options: Options) -> Finding:
    """Plant a fault, and return the check's finding.

    Its subject is the fault's place, and the metric `located` says whether the check named it.
    """
    planted = _Plant(device, options.seed)
    altered = cast(Device, _Altered(device, **getattr(planted, fault)()))
    finding: Finding = checks.load(str(FAULTS[fault].check))(altered, options)
    if planted.where is None:
        raise Unavailable("the device does not run what this fault is planted in")
    is_located = finding.status == "fail" and planted.shows(finding.data)
    return replace(finding, subject=planted.where, metrics={"located": is_located})
