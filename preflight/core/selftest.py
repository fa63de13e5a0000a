"""The faults that `preflight selftest` injects into its own buffers and workers, and its result."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from preflight.core.causes import EXIT_CODES
from preflight.core.report import SCHEMA, Report


class Fault(NamedTuple):
    """A fault, the check that has to catch it, and the causes that count as catching it."""

    about: str
    check: str | None  # None if the supervisor has to catch it
    causes: tuple[str, ...]


# Each is injected by the method of the same name in worker/faults.py.
FAULTS = {
    "buffer_bit": Fault("a bit flipped in a buffer", "malloc", ("memory-fault",)),
    "memory_test_bit": Fault("a bit flipped in a memory test", "memory-sweep", ("memory-fault",)),
    "shifted_stream": Fault("a random stream shifted", "rng-uniform", ("wrong-result",)),
    "sum_bit": Fault("a bit flipped in a fused sum", "fused-reduce", ("wrong-result",)),
    "unit_bit": Fault("one unit's result perturbed", "compute-units", ("wrong-result",)),
    "matmul_bit": Fault("a bit flipped in a small GEMM", "matmul", ("wrong-result",)),
    "gemm_bit": Fault("a bit flipped in a large GEMM", "gemm", ("wrong-result",)),
    "repeat_bit": Fault("a repeat that differs under load", "burn-in", ("wrong-result",)),
    "loaded_bit": Fault("a bit flipped under load", "burn-in", ("memory-fault",)),
    # On a device that others use, no hang is ever confirmed.
    "hang": Fault("a worker hung", None, ("hang", "timeout")),
    "abort": Fault("a worker aborted", None, ("crash",)),
}


class Trial(NamedTuple):
    """One fault on one device."""

    device: str
    fault: str
    planted: str | None  # where it was injected
    result: Literal["caught", "missed", "skipped", "unfinished"]
    check: str
    cause: str | None
    summary: str


class Selftest(NamedTuple):
    """The run with no fault, which has to pass, and the trials."""

    control: Report
    trials: list[Trial]

    def count(self, result: str) -> int:
        return sum(trial.result == result for trial in self.trials)

    @property
    def exit_code(self) -> int:
        is_in_doubt = self.count("missed") or self.count("unfinished")
        return self.control.exit_code or (EXIT_CODES["error"] if is_in_doubt else 0)

    def to_dict(self) -> dict[str, Any]:
        faults = [trial._asdict() for trial in self.trials]
        body = {"faults": faults, "control": self.control.to_dict()}
        return {"schema": SCHEMA, "exit_code": self.exit_code, **body}
