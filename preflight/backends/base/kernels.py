"""The operations of devices that run the kernels in native/."""

from __future__ import annotations

import abc
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from preflight.backends.base.copies import Copies
from preflight.backends.base.memory_errors import MemoryErrors
from preflight.backends.base.pattern import Pattern
from preflight.backends.base.protocol import Device, Operation, Tensor, allocating
from preflight.backends.base.sensors import Sensors
from preflight.backends.base.tallies import Tallies
from preflight.backends.base.units import Units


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
            tallies = Tallies(cast(Device, self), arena, self.lanes()) if old else None
            self.queue_memory_test(chunks, old, new, tallies, descending, wait=True)
            return tallies.errors() if tallies else MemoryErrors()

    def compute(
        self, operation: Operation, out: Tensor, *operands: Tensor, wait: bool = True
    ) -> None:
        geometry = _geometry(*(operand.shape for operand in operands))
        self.run(operation, out, *operands, wait=wait, is_half=out.dtype.itemsize == 2, **geometry)
