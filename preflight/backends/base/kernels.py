"""The operations of devices that run the kernels in native/."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from preflight.backends.base import pattern
from preflight.backends.base.copies import Copies
from preflight.backends.base.memory_errors import KEPT, MemoryErrors
from preflight.backends.base.pattern import Pattern
from preflight.backends.base.protocol import Array, Device, Operation, Tensor, allocating, fetch
from preflight.backends.base.sensors import Sensors
from preflight.backends.base.units import (
    LANES,
    MATRIX_SHAPE,
    Chain,
    Format,
    InjectedFault,
    UnitResults,
    Units,
    encode,
)

_TALLY_WORDS = 4  # pf_tally


def _four_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Pad a shape to four axes. The first axis stays first, and the last stays last."""
    return (shape[0], *(1,) * (4 - len(shape)), *shape[1:])


def _strides(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) if n > 1 else 0 for axis, n in enumerate(shape)]


def _errors_in(tallies: Array) -> MemoryErrors:
    """Combine the error counts of all lanes of a sweep."""
    words, bits, first, observed = tallies[tallies[:, 0] > 0].T
    firsts = tuple((int(first[lane]), int(observed[lane])) for lane in np.argsort(first)[:KEPT])
    # A flag with no tally still counts as one bad word, since it is in the same memory.
    return MemoryErrors(max(int(words.sum()), 1), int(np.bitwise_or.reduce(bits)), firsts)


class KernelDevice(abc.ABC):
    """The base of the CUDA, OpenCL and CPU devices, which all run the kernels in native/."""

    sums_in_float32 = True
    draws_philox = True
    sensors = Sensors()
    units = Units()
    copies = Copies()
    # If set, each lane of a sweep gets a contiguous range of words, which suits a CPU's caches.
    striped = False

    def __init__(self, ffi: Any) -> None:
        self._ffi = ffi

    @abc.abstractmethod
    def _launch(self, kernel: str, args: Any) -> None:
        """Run a kernel over `args.count` items, and wait for it."""

    @abc.abstractmethod
    def lanes(self) -> int:
        """Return how many parallel lanes a sweep needs to use the memory's full bandwidth."""

    def _enqueue(self, kernel: str, args: Any) -> None:
        """Like `_launch`, but it need not wait."""
        self._launch(kernel, args)

    def for_large_sweeps(self, pattern: Pattern) -> Pattern:
        return pattern

    def run(self, kernel: str, *tensors: Tensor, wait: bool = True, **fields: object) -> None:
        """Launch a kernel. The tensors become `out`, `a` and `b` of its `pf_args`."""
        addresses = dict(zip(("out", "a", "b"), (tensor.address for tensor in tensors)))
        launch = self._launch if wait else self._enqueue
        launch(f"pf_{kernel}", self._ffi.new("pf_args *", {**addresses, **fields}))

    def sweep(
        self, chunks: Sequence[Tensor], old: Pattern | None, new: Pattern | None
    ) -> MemoryErrors:
        lanes, device = self.lanes(), cast(Device, self)

        def launch(*tallies: Tensor) -> None:
            first = 0
            for chunk in chunks:
                self.run(
                    "sweep",
                    chunk,
                    *tallies,
                    count=min(lanes, chunk.size // 2),
                    striped=self.striped,
                    first=first,
                    words=chunk.size,
                    verifies=old is not None,
                    writes=new is not None,
                    old=old or (),
                    next=new or (),
                )
                first += chunk.size

        if old is None:
            launch()
            return MemoryErrors()
        with allocating(device) as arena:
            tallies = arena.empty((1 + lanes, _TALLY_WORDS), np.uint64)
            self.sweep([tallies], None, pattern.ZEROS)
            launch(tallies)
            is_flagged = fetch(device, tallies.part(0, 1))[0]
            return _errors_in(fetch(device, tallies)[1:]) if is_flagged else MemoryErrors()

    def compute(
        self, operation: Operation, out: Tensor, *operands: Tensor, wait: bool = True
    ) -> None:
        shapes = [_four_axes(operand.shape) for operand in operands]
        dims = np.broadcast_shapes(*shapes)
        self.run(
            operation,
            out,
            *operands,
            wait=wait,
            count=math.prod(dims[1:]),
            is_half=int(out.dtype == np.float16),
            dims=dims,
            a_strides=_strides(shapes[0]),
            b_strides=_strides(shapes[-1]),
        )


class KernelUnits(Units):
    """Runs the per-unit kernels. Each work item is a block that runs entirely on one unit."""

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
            units = arena.from_host(np.full(blocks, -1, np.int32))
            tensors = map(arena.from_host, inputs)
            self._device.run(
                kernel, out, *tensors, wait=True, units=units.address, count=blocks, **fields
            )
            return UnitResults(fetch(device, units), fetch(device, out))

    def chain(
        self, kind: Chain, seed: int, steps: int, repeats: int, fault: InjectedFault | None = None
    ) -> UnitResults:
        fields = {f"spoiled_{key}": value for key, value in zip(InjectedFault._fields, fault or ())}
        fields.update(seed=seed, steps=steps, repeats=repeats)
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
