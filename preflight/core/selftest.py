"""`preflight selftest`: plants faults in preflight's own buffers and workers, never the device."""

from __future__ import annotations

from typing import NamedTuple


class Fault(NamedTuple):
    about: str
    check: str | None  # None where it is the supervisor that has to catch it
    causes: tuple[str, ...]


# Each is planted by the function of its name in faults.py.
FAULTS = {
    "buffer_bit": Fault("a bit flipped in a buffer", "malloc", ("memory-fault",)),
    "swept_bit": Fault("a bit flipped during a sweep", "memory-sweep", ("memory-fault",)),
    "shifted_stream": Fault("a random stream shifted", "rng-uniform", ("wrong-result",)),
    "sum_bit": Fault("a bit flipped in a fused sum", "fused-reduce", ("wrong-result",)),
    "unit_bit": Fault("one unit's result perturbed", "compute-units", ("wrong-result",)),
    "product_bit": Fault("a bit flipped in a product", "matmul", ("wrong-result",)),
    # On a device that others use, no hang is ever confirmed.
    "hang": Fault("a worker hung", None, ("hang", "timeout")),
    "abort": Fault("a worker aborted", None, ("crash",)),
}
