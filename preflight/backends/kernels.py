"""The operations of devices that run the kernels in native/."""

from __future__ import annotations

import abc
import math
from typing import Any

import numpy as np

from preflight.backends.protocol import Operation, Tensor
from preflight.backends.sensors import Sensors


def _four_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Axis 0 stays the rows, and the last axis stays last."""
    return (shape[0], *(1,) * (4 - len(shape)), *shape[1:])


def _strides(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) if n > 1 else 0 for axis, n in enumerate(shape)]


class KernelDevice(abc.ABC):
    sums_in_float32 = True
    draws_philox = True
    sensors = Sensors()

    def __init__(self, ffi: Any) -> None:
        self._ffi = ffi

    @abc.abstractmethod
    def _launch(self, kernel: str, args: Any) -> None:
        """Run a kernel over `args.count` items, and wait for it."""

    def _run(self, kernel: str, tensors: tuple[Tensor, ...], **fields: object) -> None:
        for name, tensor in zip(("out", "a", "b"), tensors):
            fields[name] = self._ffi.cast("void *", tensor.address)
        self._launch(kernel, self._ffi.new("pf_args *", fields))

    def fill_pattern(self, out: Tensor, seed: int, flip: int) -> None:
        self._run("pf_fill_pattern", (out,), count=out.size, seed=seed, flip=flip)

    def compute(self, operation: Operation, out: Tensor, *operands: Tensor) -> None:
        shapes = [_four_axes(operand.shape) for operand in operands]
        dims = np.broadcast_shapes(*shapes)
        self._run(
            f"pf_{operation}",
            (out, *operands),
            count=math.prod(dims[1:]),
            is_half=int(out.dtype == np.float16),
            dims=dims,
            a_strides=_strides(shapes[0]),
            b_strides=_strides(shapes[-1]),
        )
