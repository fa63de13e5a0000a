"""The interface for running work on each compute unit (SM or core) of a device."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preflight.core.errors import Unavailable

# As in native/chains.h.
LANES = 128
MATRIX_SHAPE = (64, 16)

Chain = Literal[
    "int32", "int64", "fp16", "fp32", "fp64", "special", "shared", "shuffles", "atomics"
]
Format = Literal["fp16", "bf16", "tf32", "int8"]


class UnitResults(NamedTuple):
    """The results of the same work on many units. `units[i]` computed `rows[i]`."""

    units: NDArray[Any]
    rows: NDArray[Any]


class InjectedFault(NamedTuple):
    """A fault for the self-test: these bits are flipped in one result inside one unit's chain."""

    unit: int
    at: int  # step * LANES + lane
    bits: int


def encode(form: Format, integers: NDArray[Any]) -> NDArray[Any]:
    """Convert a matrix of integers to a format."""
    if form == "bf16":  # which NumPy lacks: the upper half of a float32
        return (integers.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return integers.astype({"fp16": "float16", "tf32": "float32", "int8": "int8"}[form])


class Units:
    """A device's compute units. A back end overrides what its devices support.

    If work is repeated, an error in any one of the `repeats` must show in the result.
    """

    noun = "unit"

    def count(self) -> int:
        raise Unavailable("this kind of device cannot run work on single units")

    def chain(
        self, kind: Chain, seed: int, steps: int, repeats: int, fault: InjectedFault | None = None
    ) -> UnitResults:
        """Run a chain, and return rows of LANES states. One call may miss some units."""
        raise Unavailable("this kind of device cannot run our chains")

    def largest_sum(self, form: Format) -> int:
        """Return the largest integer that a matrix product computes exactly in this format."""
        return 2**23

    def multiply(self, form: Format, a: NDArray[Any], b: NDArray[Any], repeats: int) -> UnitResults:
        """Multiply matrices of integers. Each row holds `a @ b.T`, of MATRIX_SHAPE."""
        raise NotImplementedError
