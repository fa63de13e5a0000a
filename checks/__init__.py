"""The catalogue of checks, in the order of a report. It imports none of them.

A check is the function `run` in the file of its name, and returns a `Finding`. Its scope says
what it is given before the options: nothing for `host`, a vendor's setup and standing for `bus`
and `driver`, a device for `device`, and two for `pair`. The frameworks share one file.
"""

from __future__ import annotations

import importlib
import pathlib
from typing import Any, Literal, NamedTuple

LEVELS = ("passive", "quick", "standard", "deep")
FRAMEWORKS = ("cupy", "torch", "jax", "mindspore")

# `bus` is asked of every vendor, and `driver` only of those that are here.
Scope = Literal["host", "bus", "driver", "device", "pair", "framework"]


class Check(NamedTuple):
    name: str
    about: str
    scope: Scope = "device"
    level: str = "passive"  # the lowest that includes it
    column: str | None = None  # in the table of devices
    again: str | None = None  # the lowest level at which it is read again after the probes
    probes: bool = False  # it needs a context on the device
    only_warns: bool = False  # no job needs its reading, so a stall in it blames no device
    shows_skip: tuple[str, ...] = ()  # the back ends on which the table says that it was skipped

    @property
    def on_host(self) -> bool:
        return self.column is None

    @property
    def core(self) -> bool:
        """Whether the table explains its skips unasked."""
        return self.probes or self.name == "free-memory"

    def load(self) -> Any:
        file = "framework" if self.scope == "framework" else self.name.replace("-", "_")
        [path] = pathlib.Path(__path__[0]).glob(f"*/{file}.py")
        return importlib.import_module(f"{__name__}.{path.parent.name}.{file}").run


def _state(name: str, about: str, again: str | None = None, **fields: Any) -> Check:
    return Check(name, about, column="state", again=again, **fields)


def _depth(name: str, about: str, scope: Scope = "device") -> Check:
    return Check(name, about, scope, "standard", "depth", probes=True)


def _probe(name: str, column: str, about: str) -> Check:
    return Check(name, about, level="quick", column=column, probes=True)


CHECKS = {
    check.name: check
    for check in (
        Check("workdir", "the working directory exists and is readable", "host"),
        Check("disk", "working, temporary and cache folders take a write", "host"),
        Check("shm", "/dev/shm is large enough", "host"),
        Check("host-memory", "the host and the cgroup leave memory for the job", "host"),
        Check("pci-driver", "each accelerator on the bus has its driver", "bus"),
        Check("device-nodes", "this user can open the device nodes", "driver"),
        Check("driver-version", "the kernel module is loaded, and matches its library", "driver"),
        Check("stub-library", "no link-time stub hides a real library", "driver"),
        Check("visibility", "the visibility variable is read as it was meant", "driver"),
        Check("debug-variables", "no debugger or profiler is attached by a variable", "driver"),
        Check("operators", "the toolkit has operator binaries for this chip", "driver"),
        Check("lost-devices", "the driver offers every device of the host", "driver"),
        _probe("init", "init", "a context can be made, and a kernel runs in it"),
        Check("free-memory", "enough memory is free, and who holds the rest", column="free"),
        _probe("malloc", "malloc", "memory keeps a pattern, and copies are exact"),
        _probe("rng-uniform", "rng", "the uniform generator is right"),
        _probe("rng-normal", "rng", "the normal generator is right"),
        _probe("fused-reduce", "reduce", "fused and unfused reductions match NumPy"),
        _depth("memory-sweep", "most of the free memory keeps four patterns"),
        _depth("compute-units", "every SM or core is right in every datatype"),
        _depth("matmul", "every matrix unit multiplies exactly"),
        _depth("bandwidth", "copies in memory and to the host are exact, and not slow"),
        _depth("peer-copy", "copies between the devices arrive whole", "pair"),
        _state("xid", "the kernel log has no recent hardware error", "quick", shows_skip=("cuda",)),
        _state(
            "health", "the driver does not call it lost, alarmed or in need of a reset", "standard"
        ),
        _state("ecc", "no uncorrectable memory error since the driver started", "quick"),
        _state("memory-repair", "no bad row or page is waiting to be retired", "standard"),
        _state("thermal", "it is not slowed by heat or power", "standard"),
        _state(
            "pcie", "its PCIe link has all its lanes, and few replays", "quick", only_warns=True
        ),
        _state("links", "its links to other devices are sound", "standard", only_warns=True),
        _state("fabric", "the switch fabric has taken it in"),
        _state("modes", "compute mode, partitioning and persistence"),
        _state("inforom", "the board's InfoROM is intact", level="standard", only_warns=True),
        *(
            Check(
                name, f"{name} runs on it, and is right", "framework", "quick", "job", probes=True
            )
            for name in FRAMEWORKS
        ),
    )
}
