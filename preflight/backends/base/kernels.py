"""The code shared by all devices that run the kernels in native/."""

from __future__ import annotations

import abc
import functools
import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from preflight.backends.base.copies import Copies
from preflight.backends.base.pattern import KEPT, ZEROS, MemoryErrors, Pattern
from preflight.backends.base.protocol import (
    Arena,
    Array,
    Device,
    Operation,
    Tensor,
    allocating,
    fetch,
)
from preflight.backends.base.sensors import Sensors
from preflight.backends.base.units import (
    LANES,
    MATRIX_SHAPE,
    NEVER_RAN,
    Chain,
    InjectedFault,
    UnitResults,
    Units,
)

if TYPE_CHECKING:
    from preflight.backends.base.gemm import Format

_INCLUDE = re.compile(r'(?m)^#(?:include "(.+)"|pragma once)')

_TALLY_WORDS = 4  # pf_tally


def flattened(path: Path, seen: set[Path] | None = None) -> str:
    """Return a C file's text with each include inlined once, for a compiler that takes a string."""
    seen = set() if seen is None else seen
    if path.resolve() in seen:
        return ""
    seen.add(path.resolve())
    return _INCLUDE.sub(
        lambda line: flattened(path.parent / line[1], seen) if line[1] else "", path.read_text()
    )


class Tallies:
    """A kernel's counts of bad words on the device: an error flag, then a tally for each lane."""

    def __init__(self, device: Device, arena: Arena, lanes: int) -> None:
        self._device = device
        self.tensor: Tensor = arena.empty((1 + lanes, _TALLY_WORDS), np.uint64)
        device.sweep([self.tensor], None, ZEROS)

    def errors(self) -> MemoryErrors:
        """Combine the counts of all lanes. The kernels must have ended."""
        if not fetch(self._device, self.tensor.part(0, 1))[0]:
            return MemoryErrors()
        tallies = fetch(self._device, self.tensor)[1:]
        words, bits, first, observed = tallies[tallies[:, 0] > 0].T
        firsts = tuple((int(first[lane]), int(observed[lane])) for lane in np.argsort(first)[:KEPT])
        # A flag with no tally still counts as one bad word, since it is in the same memory.
        return MemoryErrors(max(int(words.sum()), 1), int(np.bitwise_or.reduce(bits)), firsts)


def _four_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Pad a shape to four axes. The first axis stays first, and the last stays last."""
    return (shape[0], *(1,) * (4 - len(shape)), *shape[1:])


def _strides(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) if n > 1 else 0 for axis, n in enumerate(shape)]


@functools.cache
def _geometry(*operands: tuple[int, ...]) -> dict[str, Any]:
    """Return the arguments that describe the broadcast of operands with these shapes."""
    shapes = list(map(_four_axes, operands))
    dims = np.broadcast_shapes(*shapes)
    strides = {"a_strides": _strides(shapes[0]), "b_strides": _strides(shapes[-1])}
    return {"count": math.prod(dims[1:]), "dims": dims, **strides}


class KernelDevice(abc.ABC):
    """The base of the CUDA, OpenCL and CPU devices, which all run the kernels in native/."""

    sums_in_float32 = True
    draws_philox = True
    sensors = Sensors()
    units = Units()
    copies = Copies()
    # If set, each lane of a memory test gets a contiguous range, which suits a CPU's caches.
    striped = False

    def __init__(self, ffi: Any) -> None:
        self._ffi = ffi
        self._kept_tallies: Tallies | None = None

    @abc.abstractmethod
    def _launch(self, kernel: str, args: Any) -> None:
        """Run a kernel over `args.count` items, and wait for it."""

    @abc.abstractmethod
    def lanes(self) -> int:
        """Return how many parallel lanes a memory test needs to use the full bandwidth."""

    def _enqueue(self, kernel: str, args: Any) -> None:
        """Like `_launch`, but it need not wait."""
        self._launch(kernel, args)

    def wait(self) -> None:
        """Wait for everything that was queued."""
        return

    def start_opening(self) -> None:
        return

    def cache_bytes(self) -> int:
        return 0

    def for_large_sweeps(self, pattern: Pattern) -> Pattern:
        return pattern

    def sweep_operators(self) -> None:
        return None

    def arguments(self, *tensors: Tensor, **fields: object) -> Any:
        """Make a `pf_args`. The tensors become its `out`, `a` and `b`."""
        addresses = dict(zip(("out", "a", "b"), (tensor.address for tensor in tensors)))
        return self._ffi.new("pf_args *", {**addresses, **fields})

    def run(self, kernel: str, *tensors: Tensor, wait: bool = True, **fields: object) -> None:
        launch = self._launch if wait else self._enqueue
        launch(f"pf_{kernel}", self.arguments(*tensors, **fields))

    def over_words(self, tensor: Tensor) -> dict[str, Any]:
        """Return the arguments that divide a tensor's words among the lanes."""
        words = tensor.nbytes // 8
        return {"count": min(self.lanes(), words // 2), "striped": self.striped, "words": words}

    def tallies(self, arena: Arena) -> Tallies:
        """Allocate counts of bad words, all zero."""
        return Tallies(cast(Device, self), arena, self.lanes())

    def queue_memory_test(
        self,
        chunks: Sequence[Tensor],
        old: Pattern | None,
        new: Pattern | None,
        tallies: Tallies | None = None,
        descending: bool = False,
        wait: bool = False,
    ) -> None:
        """Queue a pass of the memory test. With `wait`, run each chunk under its own deadline."""
        firsts = itertools.accumulate((chunk.size for chunk in chunks), initial=0)
        ordered = list(zip(chunks, firsts))
        if descending:
            ordered.reverse()
        counters = [tallies.tensor] if tallies else []
        for chunk, first in ordered:
            self.run(
                "sweep",
                chunk,
                *counters,
                wait=wait,
                first=first,
                descending=descending,
                verifies=old is not None,
                writes=new is not None,
                old=old or (),
                next=new or (),
                **self.over_words(chunk),
            )

    def sweep(
        self,
        chunks: Sequence[Tensor],
        old: Pattern | None,
        new: Pattern | None,
        descending: bool = False,
    ) -> MemoryErrors:
        with allocating(cast(Device, self)) as arena:
            tallies = (self._kept_tallies or self.tallies(arena)) if old else None
            self.queue_memory_test(chunks, old, new, tallies, descending, wait=True)
            errors = tallies.errors() if tallies else MemoryErrors()
            if errors:  # their counts are no longer zero
                self._kept_tallies = None
            return errors

    def keep_sweep_buffers(self, arena: Arena) -> None:
        self._kept_tallies = self.tallies(arena)

    def compute(
        self, operation: Operation, out: Tensor, *operands: Tensor, wait: bool = True
    ) -> None:
        geometry = _geometry(*(operand.shape for operand in operands))
        self.run(operation, out, *operands, wait=wait, is_half=out.dtype.itemsize == 2, **geometry)


class KernelUnits(Units):
    """Runs the kernels that test single units. Each work item is a block on one unit."""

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
        from preflight.backends.base.gemm import encode

        return self._run_blocks(
            f"matmul_{form}",
            math.prod(MATRIX_SHAPE),
            np.int32 if form == "int8" else np.float32,
            (encode(form, a), encode(form, b)),
            steps=a.shape[1],
            repeats=repeats,
        )
