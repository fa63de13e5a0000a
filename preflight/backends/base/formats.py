"""The number formats of matrices, on the host."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Format = Literal["fp32", "tf32", "fp16", "bf16", "int8"]

# NumPy has no bfloat16, so it is held as the upper half of a float32.
STORED: dict[Format, type] = {
    "fp32": np.float32,
    "tf32": np.float32,
    "fp16": np.float16,
    "bf16": np.uint16,
    "int8": np.int8,
}
# The bits of the largest integers that a format holds exactly.
DIGITS: dict[Format, int] = {"fp32": 24, "tf32": 11, "fp16": 11, "bf16": 8, "int8": 7}


def largest_sum(form: Format) -> int:
    """Return the bound under which a sum of integers in this format is exact, in any order."""
    return min(1 << DIGITS[form], 1 << 23)


def encode(form: Format, values: NDArray[Any]) -> NDArray[Any]:
    """Convert values to a format that holds them exactly."""
    if form == "bf16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(STORED[form])


def decode(stored: NDArray[Any]) -> NDArray[Any]:
    """Convert the floats of any format to float32."""
    if stored.dtype == np.uint16:
        return (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float32, copy=False)
