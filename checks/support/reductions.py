"""The reductions that `fused-reduce` runs: inputs, NumPy's answers and tolerances."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple, Union

import numpy as np

from preflight.backends.base.protocol import Array, Operation
from preflight.checks.support import generators

_SHAPES = (((32, 1024), (32, 1024)), ((44, 1, 47, 1), (1, 34, 1, 91)))
_CUBIC = 0.044715
_SCALE = math.sqrt(2 / math.pi)

# Unfused, a case starts from x, applies each step to the value so far, and sums.
Step = tuple[Operation, tuple[Union[str, float], ...]]
_MUL_ADD_STEPS: tuple[Step, ...] = (("multiply", ("y",)), ("add", ("x",)))
_GELU_STEPS: tuple[Step, ...] = (
    ("multiply", ("x",)),
    ("multiply", (_CUBIC * _SCALE,)),
    ("add", (_SCALE,)),
    ("multiply", ("x",)),
    ("tanh", ()),
    ("add", (1.0,)),
    ("multiply", ("x",)),
    ("multiply", (0.5,)),
)
# The allowed error of a vendor's tanh, apart from rounding. Frameworks allow the same in float32.
_TANH_ERROR = 1e-4


class Case(NamedTuple):
    """One reduction, with its inputs and its expected result."""

    name: str
    operation: Operation
    steps: tuple[Step, ...]
    inputs: tuple[Array, ...]
    expected: Array
    tolerance: Array | float

    @property
    def is_linear(self) -> bool:
        """Whether x may be summed first, as it may where every row has the same y."""
        return self.operation == "mul_add_sum" and self.inputs[1].shape[0] == 1


def gelu(x: Array) -> Array:
    result: Array = 0.5 * x * (1 + np.tanh(_SCALE * (x + _CUBIC * x * x * x)))
    return result


def _gelu_error(dtype: type, rows: int, sums_in_float32: bool) -> float:
    """Bound the relative error of a sum of GELUs. All terms are positive, so none cancel.

    For x in [1, 2], 1 + tanh(z) passes on under a fifth of z's relative error, which is at
    most five roundings. With two for tanh, one each for the addition and the product, and
    one for storing the sum, that makes six. Each addition of the sum rounds once more.
    """
    rounding = float(np.finfo(dtype).eps) / 2
    adding = float(np.finfo(np.float32).eps) / 2 if sums_in_float32 else rounding
    return _TANH_ERROR + 6 * rounding + (rows - 1) * adding


def _label(shape: tuple[int, ...]) -> str:
    return str(shape).replace(" ", "")


def cases(seed: int, sums_in_float32: bool) -> Iterator[Case]:
    """Yield a case for each shape, datatype and operation."""
    bits = generators.philox_bits(seed, 1 << 16)
    for x_shape, y_shape in _SHAPES:
        x_bits = bits[: math.prod(x_shape)].reshape(x_shape)
        y_bits = bits[-math.prod(y_shape) :].reshape(y_shape)
        # From 1 to 6: a lost term always shows, and no sum passes 2048, up to which float16
        # holds every integer. So the answer is exact in any order of summation.
        x, y = (x_bits % 6 + 1).astype(np.float32), (y_bits % 6 + 1).astype(np.float32)
        rows = x if y_shape[0] > 1 else x.sum(axis=0, keepdims=True)
        exact = (rows * y + rows).sum(axis=0, keepdims=True)
        for dtype in (np.float32, np.float16):
            name = f"sum(x*y+x) over {_label(x_shape)}x{_label(y_shape)} in {dtype.__name__}"
            inputs = (x.astype(dtype), y.astype(dtype))
            yield Case(name, "mul_add_sum", _MUL_ADD_STEPS, inputs, exact.astype(dtype), 0)

            real = (1 + x_bits / 2**32).astype(dtype)
            expected = gelu(real.astype(np.float64)).sum(axis=0, keepdims=True)
            tolerance = expected * _gelu_error(dtype, x_shape[0], sums_in_float32)
            name = f"sum(gelu(x)) over {_label(x_shape)} in {dtype.__name__}"
            yield Case(name, "gelu_sum", _GELU_STEPS, (real,), expected, tolerance)
