"""The catalogue of checks, in the order of a report. It imports none of them.

A check is the function `run` in the file of its name. It returns a `Finding`, from
`(options)` on the host and from `(device, options)` otherwise.
"""

from __future__ import annotations

import importlib
from typing import Any, NamedTuple

LEVELS = ("passive", "quick")


class Check(NamedTuple):
    name: str
    level: str  # the lowest that includes it
    column: str | None  # in the table of devices; None for a check of the host
    about: str

    @property
    def on_host(self) -> bool:
        return self.column is None

    @property
    def probes(self) -> bool:
        """Whether it needs a context on the device."""
        return self.level != "passive"

    @property
    def core(self) -> bool:
        """Whether the table explains its skips unasked."""
        return self.probes or self.name == "free-memory"

    def load(self) -> Any:
        return importlib.import_module(f"{__name__}.{self.name.replace('-', '_')}").run


CHECKS = {
    check.name: check
    for check in (
        Check("workdir", "passive", None, "the working directory exists and is readable"),
        Check("init", "quick", "init", "a context can be made, and a kernel runs in it"),
        Check("free-memory", "passive", "free", "enough memory is free, and who holds the rest"),
        Check("malloc", "quick", "malloc", "memory keeps a pattern, and copies are exact"),
        Check("rng-uniform", "quick", "rng", "the uniform generator is right"),
        Check("rng-normal", "quick", "rng", "the normal generator is right"),
        Check("fused-reduce", "quick", "reduce", "fused and unfused reductions match NumPy"),
    )
}
