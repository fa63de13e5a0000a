"""The registry of checks, in the order of a report. It imports none of them.

A check is the function `run` in a file of its own, and one row here. `core.check_spec` says what
the fields mean. Each helper below sets the fields that the checks of one folder share.
"""

import importlib
from functools import partial
from typing import Any

from preflight.core.check_spec import CheckSpec
from preflight.core.vendors import ACCELERATORS, ALL, BACKENDS, FRAMEWORKS

_CUDA, _ASCEND = ("cuda",), ("ascend",)

_passive = partial(CheckSpec, needs_context=False, level="passive")
_host = partial(_passive, folder="host", scope="host", column=None, backends=ALL)
_driver = partial(_passive, folder="driver", scope="driver", column=None, backends=ACCELERATORS)
_telemetry = partial(
    _passive, folder="telemetry", scope="device", column="state", backends=ACCELERATORS
)
_probe = partial(CheckSpec, scope="device", needs_context=True, backends=ALL, shows_skip=ALL)
_quick = partial(_probe, folder="compute", level="quick")
_depth = partial(_probe, folder="compute", level="standard", column="depth")
_copies = partial(_depth, folder="interconnect")


def _framework(name: str) -> CheckSpec:
    backends = tuple(backend for backend in ALL if name in BACKENDS[backend].frameworks)
    about = f"{name} runs on the device, and gives the right answers"
    return _quick(name, about, scope="framework", column="job", backends=backends, framework=name)


# The runner reports under these two what goes wrong outside any check: a device that cannot be
# identified, and a failure to find out who uses it.
INIT = _quick("init", "a context can be made, and a kernel runs in it", column="init", halts=True)
FREE_MEMORY = _telemetry(
    "free-memory",
    "enough memory is free",
    column="free",
    backends=ALL,
    shows_skip=ALL,
    cell="free_percent",
)
MONITORING = "monitoring"  # the name of the finding for a crash in NVML or DCMI
MEMORY_SWEEP = _depth("memory-sweep", "a test of most of the free memory passes")
ALL_REDUCE = _copies(
    "all-reduce",
    "the devices sum correctly together, through the job's torch",
    scope="group",
    backends=_framework("torch").backends,
    framework="torch",
)

_ROWS = (
    _host("workdir", "the working directory exists and is readable"),
    _host("disk", "the working, temporary and cache folders can be written to"),
    _host("shm", "/dev/shm is large enough"),
    _host("host-memory", "the host and the cgroup leave memory for the job"),
    _host("dimms", "the host's memory has had no uncorrected error", again="standard"),
    _host("rdma", "the job's InfiniBand, RoCE or EFA ports are up", again="quick"),
    _host("paths", "the folders in --path answer"),
    _driver("pci-driver", "each accelerator on the PCI bus has its driver", scope="bus"),
    _driver("device-nodes", "this user can open the device nodes"),
    _driver("driver-version", "the kernel module matches its library", backends=_CUDA),
    _driver("stub-library", "no link-time stub hides a real library"),
    _driver("visibility", "the driver reads the visibility variable as it was meant"),
    _driver("debug-variables", "no variable attaches a debugger or a profiler", backends=_CUDA),
    _driver("operators", "the toolkit has operator binaries for this chip", backends=_ASCEND),
    _driver("lost-devices", "the driver offers every device of the host"),
    INIT,
    FREE_MEMORY,
    _quick("malloc", "a small memory test passes, and copies are exact", column="malloc"),
    _quick("rng-uniform", "uniform random numbers are right", column="rng"),
    _quick("rng-normal", "normal random numbers are right", column="rng"),
    _quick("fused-reduce", "fused and unfused reductions match NumPy", column="reduce"),
    MEMORY_SWEEP,
    _depth("compute-units", "every SM or core computes correctly in every datatype"),
    _depth("matmul", "every matrix unit multiplies exactly"),
    _depth("gemm", "a large matrix product is exact, and not slow"),
    _depth("burn-in", "results stay the same under a long, full load", level="deep", is_load=True),
    _copies("bandwidth", "copies in memory and to the host are exact, and not slow"),
    _copies("peer-copy", "copies between the devices are exact, and not slow", scope="group"),
    _telemetry(
        "xid",
        "the kernel log has no recent hardware error",
        backends=_CUDA,
        again="quick",
        shows_skip=_CUDA,
        is_evidence=False,
    ),
    _telemetry(
        "health",
        "the driver reports no loss, alarm or needed reset",
        again="standard",
        shows_skip=ACCELERATORS,
    ),
    _telemetry("ecc", "no uncorrectable memory error since the driver started", again="quick"),
    _telemetry("memory-repair", "no bad memory is waiting to be retired", again="standard"),
    _telemetry("thermal", "the device is not slowed by heat or power", again="standard"),
    _telemetry(
        "pcie",
        "the PCIe link has all its lanes, and few replays",
        backends=_CUDA,
        again="quick",
        only_warns=True,
    ),
    _telemetry(
        "pcie-errors",
        "no PCIe errors arise on the path to the device",
        again="quick",
        only_warns=True,
        is_evidence=False,
    ),
    _telemetry("links", "the links to other devices are up", again="standard", only_warns=True),
    _telemetry("fabric", "the GPU is registered with the NVSwitch fabric", backends=_CUDA),
    _telemetry(
        "modes",
        "the compute mode, MIG mode and licence allow a job",
        backends=_CUDA,
        is_evidence=False,
    ),
    _telemetry(
        "inforom", "the InfoROM is intact", backends=_CUDA, level="standard", only_warns=True
    ),
    *map(_framework, FRAMEWORKS),
    ALL_REDUCE,
)
CHECKS = {check.name: check for check in _ROWS}


def load(name: str) -> Any:
    """Import a check, and return its function `run`. The frameworks share one file."""
    check = CHECKS[name]
    file = "framework" if check.scope == "framework" else name.replace("-", "_")
    return importlib.import_module(f"{__name__}.{check.folder}.{file}").run
