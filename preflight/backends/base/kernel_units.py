"""Runs the kernels that test single units."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from preflight.backends.base.formats import Format, encode
from preflight.backends.base.kernels import KernelDevice
from preflight.backends.base.protocol import Array, Device, allocating, fetch
from preflight.backends.base.units import (
    LANES,
    MATRIX_SHAPE,
    NEVER_RAN,
    Chain,
    InjectedFault,
    UnitResults,
    Units,
)


class KernelUnits(Units):
    """Each work item is a block that runs entirely on one unit."""

    blocks_per_unit = 1

    def __init__(self, device: KernelDevice) -> None:
        self._device = device

    def _run_blocks(
        self, kernel: str, width: int, dtype: type, inputs: Sequence[Array], **fields: object
    ) -> UnitResults:
        device, blocks = cast(Device, self._device), self.count() * self.blocks_per_unit
        with allocating(device) as arena:
            # Fill the output with an impossible value, to detect a block that never ran.
            out = arena.from_host(np.full((blocks, width), np.iinfo(np.int32).max, dtype))
            units = arena.from_host(np.full(blocks, NEVER_RAN, np.int32))
            copies = (arena.from_host(np.tile(matrix, (blocks, 1))) for matrix in inputs)
            self._device.run(
                kernel, out, *copies, wait=True, units=units.address, count=blocks, **fields
            )
            return UnitResults(fetch(device, units), fetch(device, out))

    def chain(
        self, kind: Chain, seed: int, steps: int, repeats: int, fault: InjectedFault | None = None
    ) -> UnitResults:
        fields = {f"spoiled_{key}": value for key, value in zip(InjectedFault._fields, fault or ())}
        rows = steps // 2 if kind == "shared" else 1
        fields.update(seed=seed, steps=steps, repeats=repeats, shared_bytes=8 * LANES * rows)
        return self._run_blocks(f"chain_{kind}", LANES, np.uint64, (), **fields)

    def multiply(self, form: Format, a: Array, b: Array, repeats: int) -> UnitResults:
        return self._run_blocks(
            f"matmul_{form}",
            math.prod(MATRIX_SHAPE),
            np.int32 if form == "int8" else np.float32,
            (encode(form, a), encode(form, b)),
            steps=a.shape[1],
            repeats=repeats,
        )
