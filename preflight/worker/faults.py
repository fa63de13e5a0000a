"""Injects one fault into a device, and runs an unchanged check on it. Used by the self-test."""

from __future__ import annotations

import os
import random
import signal
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from preflight import checks
from preflight.backends.base.gemm import Format, Load, Product, decode
from preflight.backends.base.pattern import MemoryErrors, Pattern
from preflight.backends.base.protocol import (
    Arena,
    Array,
    Device,
    Distribution,
    Operation,
    Tensor,
    fetch,
)
from preflight.backends.base.units import LANES, Chain, InjectedFault, UnitResults
from preflight.checks.support.arithmetic import TESTS
from preflight.core.errors import Unavailable
from preflight.core.finding import Finding
from preflight.core.options import Options
from preflight.core.selftest import FAULTS
from preflight.process.watchdog import guard

_HANG_DEADLINE = 0.5


def _names_the_word(data: dict[str, Any], offset: int, bit: int) -> bool:
    expected = [offset // 8 * 8], 1 << offset % 8 * 8 + bit
    return (data["offsets"], int(data["bad_bits"], 16)) == expected


class _Altered:
    """A proxy for an object, with some attributes replaced."""

    def __init__(self, inner: object, **changes: object) -> None:
        self._inner = inner
        vars(self).update(changes)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)


class _Injector:
    """Injects one fault. Each public method returns the device attributes to replace."""

    def __init__(self, device: Device, seed: int) -> None:
        self._device = device
        self._random = random.Random(seed)
        self.where: str | None = None  # set once the fault is in place
        # Tells whether a finding's data locates the fault.
        self.locates: Callable[[dict[str, Any]], bool] = lambda _: True

    def _flip(self, tensors: Sequence[Tensor]) -> tuple[int, int]:
        """Flip a random bit of the tensors in device memory. Return its byte offset and bit."""
        offset = rest = self._random.randrange(sum(tensor.nbytes for tensor in tensors))
        bit = self._random.randrange(8)
        for tensor in tensors:
            if 0 <= rest < tensor.nbytes:
                byte = Tensor(tensor.address + rest, (1,), np.dtype(np.uint8))
                self._device.upload(byte, fetch(self._device, byte) ^ np.uint8(1 << bit))
            rest -= tensor.nbytes
        self.where = f"bit {bit} at offset {offset:#x}"
        return offset, bit

    def _after_a_write(self, writes: int, locates: Callable[..., bool]) -> dict[str, object]:
        """Flip a bit after a random one of the first `writes` passes over the memory."""
        countdown = [self._random.randrange(writes)]

        def sweep(
            chunks: Sequence[Tensor], old: Pattern | None, new: Pattern | None, **order: bool
        ) -> MemoryErrors:
            errors = self._device.sweep(chunks, old, new, **order)
            countdown[0] -= 1
            if countdown[0] == -1:
                place = self._flip(chunks)
                self.locates = lambda data: locates(data, *place)
            return errors

        return {"sweep": sweep}

    def buffer_bit(self) -> dict[str, object]:
        return self._after_a_write(2, lambda data, offset, _: data["offset"] == offset)

    def memory_test_bit(self) -> dict[str, object]:
        return self._after_a_write(6, _names_the_word)

    def loaded_bit(self) -> dict[str, object]:
        return self._after_a_write(2, _names_the_word)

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

        def compute(
            operation: Operation, out: Tensor, *operands: Tensor, wait: bool = True
        ) -> None:
            self._device.compute(operation, out, *operands, wait=wait)
            if operation == "mul_add_sum":
                countdown[0] -= 1
            if countdown[0] == -1 and self.where is None:
                offset, _ = self._flip([out])
                where = np.unravel_index(offset // out.dtype.itemsize, out.shape)
                self.locates = lambda data: bool(data["where"] == where)

        return {"compute": compute}

    def _expect_unit(self, unit: int, kind: str, where: str) -> None:
        """Record where the fault is, and require the finding to name that unit and kind."""
        self.where = f"{self._device.units.noun} {unit}, {kind}, {where}"
        self.locates = lambda data: bool(data.get("wrong") == [{"unit": unit, "kinds": [kind]}])

    def unit_bit(self) -> dict[str, object]:
        units = self._device.units
        exact = [kind for kind in TESTS if kind != "special"]
        targets = exact[self._random.randrange(len(exact)) :]  # the first of these that it has

        def chain(kind: Chain, seed: int, steps: int, repeats: int) -> UnitResults:
            results = units.chain(kind, seed, steps, repeats)
            if kind not in targets or self.where:
                return results
            at, bit = self._random.randrange(steps * LANES), self._random.randrange(64)
            fault = InjectedFault(int(self._random.choice(results.units)), at, 1 << bit)
            results = units.chain(kind, seed, steps, repeats, fault)
            if fault.unit in results.units:
                self._expect_unit(fault.unit, TESTS[kind][0], f"bit {bit} of step {at // LANES}")
            return results

        return {"units": _Altered(units, chain=chain)}

    def matmul_bit(self) -> dict[str, object]:
        units = self._device.units

        def multiply(form: Format, a: Array, b: Array, repeats: int) -> UnitResults:
            results = units.multiply(form, a, b, repeats)
            if self.where is None:
                # Skip zeros: flipping the sign bit of a zero does not change its value.
                row, column = self._random.choice(np.argwhere(results.rows))
                bit = self._random.randrange(8 * results.rows.itemsize)
                bits = results.rows.view(f"u{results.rows.itemsize}")
                bits[row, column] ^= bits.dtype.type(1 << bit)
                self._expect_unit(int(results.units[row]), form, f"bit {bit} of value {column}")
            return results

        return {"units": _Altered(units, multiply=multiply)}

    def gemm_bit(self) -> dict[str, object]:
        def download(source: Tensor, to: Array) -> None:
            self._device.download(source, to)
            if self.where is None:
                row, column = self._random.choice(np.argwhere(decode(to))).tolist()
                bit = self._random.randrange(8 * to.itemsize)
                bits = to.view(f"u{to.itemsize}")
                bits[row, column] ^= bits.dtype.type(1 << bit)
                self.where = f"bit {bit} at ({row}, {column})"
                place = [row, row, column, column]
                self.locates = lambda data: bool(data["rows"] + data["columns"] == place)

        return {"download": download}

    def repeat_bit(self) -> dict[str, object]:
        def load(arena: Arena) -> object:
            inner: Load = self._device.products.load(arena)

            def repeat(gemm: Product, first: Tensor, times: int) -> None:
                if self.where is None:
                    row = self._flip([first])[0] * gemm.size // first.nbytes
                    self.locates = lambda data: bool(data.get("row") == row)
                inner.repeat(gemm, first, times)

            return _Altered(inner, repeat=repeat)

        return {"products": _Altered(self._device.products, load=load)}

    def hang(self) -> dict[str, object]:
        with guard("the injected hang", deadline=_HANG_DEADLINE):
            while True:
                signal.pause()

    def abort(self) -> dict[str, object]:
        with guard("the injected abort"):
            os.abort()


def inject(fault: str, device: Device, options: Options) -> Finding:
    """Inject a fault, and return the check's finding.

    Its subject is the fault's place, and the metric `located` says whether the check named it.
    """
    injector = _Injector(device, options.seed)
    altered = cast(Device, _Altered(device, **getattr(injector, fault)()))
    finding: Finding = checks.load(str(FAULTS[fault].check))(altered, replace(options, duration=0))
    if injector.where is None:
        raise Unavailable("the device does not run the work that this fault is injected into")
    is_located = finding.verdict() != "healthy" and injector.locates(finding.data)
    return replace(finding, subject=injector.where, metrics={"located": is_located})
