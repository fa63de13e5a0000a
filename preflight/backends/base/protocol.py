"""The interfaces of a back end. A back end reports facts, and the checks decide what they mean.

Every method may raise `DeviceError`, or `Unavailable` for what a healthy device may lack.
"""

from __future__ import annotations

import abc
import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from preflight.backends.base.copies import Copies
from preflight.backends.base.installation import Installation
from preflight.backends.base.pattern import MemoryErrors, Pattern
from preflight.backends.base.sensors import Sensors
from preflight.backends.base.types import Driver, Identity, Occupancy, PresenceHints
from preflight.backends.base.units import Units
from preflight.core.errors import DeviceError, Unavailable

if TYPE_CHECKING:
    from preflight.backends.base.gemm import Products

Array = NDArray[Any]

# Operands broadcast as in NumPy and have equal rank. A sum is over axis 0, which it keeps.
Operation = Literal[
    "add",
    "multiply",
    "tanh",
    "sum",
    "mul_add_sum",  # sum(a * b + a), fused as far as the vendor allows
    "gelu_sum",  # sum(gelu(a)) in the tanh form, likewise
]
Distribution = Literal["uniform", "normal"]


class Tensor(NamedTuple):
    """Contiguous device memory."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def part(self, start: int, count: int) -> Tensor:
        """Return a flat view of `count` elements."""
        return Tensor(self.address + start * self.dtype.itemsize, (count,), self.dtype)


class Device(Protocol):
    """One device. Each operation waits until it has finished, and raises its own errors."""

    # Its generators give Philox4x32-10 in cuRAND's layout, so each value can be checked.
    draws_philox: bool
    # Its float16 sums are known to accumulate in float32.
    sums_in_float32: bool
    sensors: Sensors
    units: Units
    copies: Copies

    @property
    def products(self) -> Products: ...

    def occupancy(self) -> Occupancy:
        """Read memory usage from telemetry, or else from the context.

        Raises `ContextNeeded` if neither is available.
        """

    def open(self) -> None:
        """Create a context, or make it current again. The methods below need one."""

    def start_opening(self) -> None:
        """Do the slow part of `open`. It is thread-safe, has no deadline, and never fails."""

    def close(self) -> None: ...

    def cache_bytes(self) -> int:
        """Return the size of the memory's cache, or 0 if a quick test cannot exceed it."""

    def alloc(self, nbytes: int) -> int: ...

    def free(self, address: int) -> None: ...

    def upload(self, to: Tensor, source: Array) -> None: ...

    def download(self, source: Tensor, to: Array) -> None: ...

    def sweep(
        self,
        chunks: Sequence[Tensor],
        old: Pattern | None,
        new: Pattern | None,
        descending: bool = False,
    ) -> MemoryErrors:
        """Verify `old` and write `new` in one pass, over chunks of an even number of words.

        Their words are numbered as if they were contiguous. `descending` starts from the end.
        """

    def keep_sweep_buffers(self, arena: Arena) -> None:
        """Let later sweeps reuse buffers from this arena, which has to outlive them."""

    def for_large_sweeps(self, pattern: Pattern) -> Pattern:
        """Return the form of a pattern that this device tests fastest, in whole MiB."""

    def sweep_operators(self) -> Literal["used", "missing", "wrong"] | None:
        """Tell whether the vendor's operators test large areas. If not, the host does.

        None means that the device runs our own kernel.
        """

    def fill_random(self, distribution: Distribution, out: Tensor, seed: int) -> str:
        """Fill float32 `out`, whose size is a multiple of 4, from a fresh generator.

        Returns the file that the generator came from.
        """

    def compute(
        self, operation: Operation, out: Tensor, *operands: Tensor, wait: bool = True
    ) -> None:
        """Without `wait` it may only be queued. The next operation that waits raises its errors."""


class Backend(abc.ABC):
    """The entry point of a back end: it starts the driver and finds the devices."""

    installation = Installation()

    def __init__(self) -> None:
        # What `compile` has returned or raised in another worker, by target.
        self.compiled: dict[str, dict[str, bytes] | DeviceError] = {}

    def compile(self, target: str, for_all_levels: bool, folder: str) -> dict[str, bytes]:
        """Compile the kernels for an identity's `compile_target`. The driver is not started."""
        raise NotImplementedError

    def compiled_for(self, target: str) -> dict[str, bytes]:
        if isinstance(modules := self.compiled[target], DeviceError):
            raise modules
        return modules

    def hints(self) -> PresenceHints:
        """Look for hints of the hardware. Only the back ends in `--device all` need to."""
        return PresenceHints(nodes=[], driver=False, variables={}, named=True, hidden=False)

    def missing_environment(self) -> dict[str, str]:
        """Return the unset variables that the installed libraries need; usually none."""
        return {}

    @abc.abstractmethod
    def start(self) -> Driver:
        """Initialise the driver without a context. Called once, before the methods below."""

    @abc.abstractmethod
    def identify(self, ordinal: int) -> Identity: ...

    @abc.abstractmethod
    def device(self, ordinal: int, identity: Identity) -> Device: ...


class Arena:
    """Allocates tensors, and remembers them for `allocating` to free."""

    def __init__(self, device: Device, alloc: Callable[[int], int] | None = None) -> None:
        self._device = device
        self._alloc = alloc or device.alloc
        self._addresses: list[int] = []

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Tensor:
        tensor = Tensor(0, shape, np.dtype(dtype))
        self._addresses.append(self._alloc(tensor.nbytes))
        return tensor._replace(address=self._addresses[-1])

    def from_host(self, array: Array) -> Tensor:
        tensor = self.empty(array.shape, array.dtype)
        self._device.upload(tensor, np.ascontiguousarray(array))
        return tensor

    def release(self) -> None:
        for address in self._addresses:
            self._device.free(address)


@contextlib.contextmanager
def allocating(device: Device, alloc: Callable[[int], int] | None = None) -> Iterator[Arena]:
    """Provide an arena, and free its tensors afterwards.

    After a device error nothing is freed, because further calls would fail too and hide the first
    error. That memory is released with the context.
    """
    arena = Arena(device, alloc)
    try:
        yield arena
    except Unavailable:
        arena.release()
        raise
    arena.release()


def fetch(device: Device, tensor: Tensor) -> Array:
    """Download a tensor into a new array."""
    # Filled first, so that a copy that never happens cannot pass on stale host memory.
    array = np.full(tensor.nbytes, 0xFF, np.uint8).view(tensor.dtype).reshape(tensor.shape)
    device.download(tensor, array)
    return array
