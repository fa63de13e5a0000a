"""The interface for running work on each compute unit (SM or core) of a device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from numpy.typing import NDArray

from preflight.core.errors import Unavailable

if TYPE_CHECKING:
    from preflight.backends.base.gemm import Format

# As in native/chains.h.
LANES = 128
MATRIX_SHAPE = (64, 16)
# In place of a unit: the work never ran, or it was preempted and continued on another unit.
NEVER_RAN, MOVED = -1, -2

Chain = Literal[
    "int32", "int64", "fp16", "bf16", "fp32", "fp64", "fp32_range", "fp64_range", "conversions",
    "special", "registers", "shared", "shuffles", "atomics",
]  # fmt: skip


class UnitResults(NamedTuple):
    """The results of the same work on many units. `units[i]` computed `rows[i]`."""

    units: NDArray[Any]
    rows: NDArray[Any]


class InjectedFault(NamedTuple):
    """A fault for the self-test: these bits are flipped in one step of one unit's test."""

    unit: int
    at: int  # step * LANES + lane
    bits: int


class Units:
    """A device's compute units. A back end overrides what its devices support.

    If work is repeated, an error in any one of the `repeats` must show in the result.
    """

    noun = "unit"
    left_out: tuple[Chain, ...] = ()  # the arithmetic tests that do not apply to these devices
    reaches_all = False  # on a healthy device, a few launches reach every unit
    usual_repeats = 1  # of each test at the standard level

    def count(self) -> int:
        raise Unavailable("this kind of device cannot run work on single units")

    def chain(
        self, kind: Chain, seed: int, steps: int, repeats: int, fault: InjectedFault | None = None
    ) -> UnitResults:
        """Run an arithmetic test, and return rows of LANES states. A call may miss some units."""
        raise Unavailable("this kind of device cannot run the arithmetic tests")

    def shared_bytes(self) -> int:
        """Return how much shared memory the work on one unit can have."""
        return 32 << 10

    def time_equal_work(self) -> UnitResults:
        """Time the same work on many units. A row starts with its nanoseconds and its cycles."""
        raise Unavailable("this kind of device cannot time its units")

    def largest_sum(self, form: Format) -> int:
        """Return the largest integer that a multiplication computes exactly in this format."""
        return 2**23

    def multiply(self, form: Format, a: NDArray[Any], b: NDArray[Any], repeats: int) -> UnitResults:
        """Multiply matrices of integers. Each row holds `a @ b.T`, of MATRIX_SHAPE."""
        raise Unavailable("this kind of device has no matrix units that preflight can use")
