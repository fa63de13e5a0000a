"""The registry of checks, in the order of a report. It imports none of them.

A check is the function `run` in a file of its own, and one row here. `core.check_spec` says what
the fields mean. Each helper below sets the fields that the checks of one folder share.
Every other name that can appear in a report has a row here too.
"""

import importlib
from functools import partial
from typing import Any

from preflight.core.check_spec import SITE_COLUMN, CheckSpec
from preflight.core.vendors import ACCELERATORS, ALL, BACKENDS, FRAMEWORKS

_CUDA, _ASCEND, _GPUS = ("cuda",), ("ascend",), ("cuda", "amd")

_host = partial(CheckSpec, folder="host", scope="host", backends=ALL)
_driver = partial(CheckSpec, folder="driver", scope="driver", backends=ACCELERATORS)
_telemetry = partial(
    CheckSpec, folder="telemetry", scope="device", column="state", backends=ACCELERATORS
)
_probe = partial(CheckSpec, scope="device", needs_context=True, backends=ALL, shows_skip=ALL)
_quick = partial(_probe, folder="compute", level="quick")
_depth = partial(_probe, folder="compute", level="standard", column="depth")
_large = partial(_depth, uses_memory=True)
_copies = partial(_large, folder="interconnect")
_selection = partial(CheckSpec, scope="selection", is_evidence=False)
_step = partial(CheckSpec, scope="step", column="state", is_evidence=False)
_added = partial(CheckSpec, scope="added", is_evidence=False)


def _framework(name: str) -> CheckSpec:
    backends = tuple(backend for backend in ALL if name in BACKENDS[backend].frameworks)
    about = f"{name} runs on the device, and gives the right answers"
    return _quick(name, about, scope="framework", column="job", backends=backends, framework=name)


# The runner reports under these two what goes wrong outside any check: a device that cannot be
# identified, and a failure to find out who uses it.
INIT = _quick(
    "init", "a context can be created, and a kernel runs in it", column="init", halts=True
)
FREE_MEMORY = _telemetry(
    "free-memory",
    "enough memory is free",
    column="free",
    backends=ALL,
    shows_skip=ALL,
    cell="free_percent",
)
XID = _telemetry(
    "xid",
    "the kernel log has no recent hardware error",
    backends=_GPUS,
    again="quick",
    shows_skip=_GPUS,
    is_evidence=False,
)
RDMA = _host("rdma", "the job's InfiniBand, RoCE or EFA ports are up", again="quick")
GEMM = _large("gemm", "a large matrix multiplication is exact, and not slow")
BANDWIDTH = _copies(
    "bandwidth", "copies in memory and to the host are exact, and not slow", takes_turns=True
)
PEER_COPY = _copies(
    "peer-copy", "copies between the devices are exact, and not slow", scope="group"
)
PCIE = _telemetry(
    "pcie",
    "the PCIe link has all its lanes, and few replays",
    backends=_GPUS,
    again="quick",
    only_warns=True,
)
PCIE_ERRORS = _telemetry(
    "pcie-errors",
    "no PCIe errors occur on the path to the device",
    again="quick",
    only_warns=True,
    is_evidence=False,
)
FABRIC = _telemetry("fabric", "the GPU is registered with the NVSwitch fabric", backends=_CUDA)
ALL_REDUCE = _copies(
    "all-reduce",
    "an all-reduce among the devices, through the job's torch, gives the right sums",
    scope="group",
    backends=_framework("torch").backends,
    framework="torch",
    uses_memory=False,
)
WORKLOAD = _framework("torch")._replace(
    name="workload",
    about="training steps in torch give identical results in each repeat, and on each peer",
    level="standard",
)

_ROWS = (
    _host("workdir", "the working directory exists and is readable"),
    _host("disk", "the working, temporary and cache folders can be written to"),
    _host("shm", "/dev/shm is large enough"),
    _host("host-memory", "the host and the cgroup have enough free memory for the job"),
    _host("dimms", "the host's memory has had no uncorrected error", again="standard"),
    RDMA,
    _host("paths", "the folders in --path exist and respond"),
    _driver(
        "pci-driver",
        "each device on the PCI bus has its driver",
        scope="bus",
        about_other_devices=True,
    ),
    _driver("device-nodes", "this user can open the device nodes"),
    _driver("driver-version", "the kernel module matches its library", backends=_GPUS),
    _driver("stub-library", "no link-time stub hides a real library"),
    _driver("visibility", "the visibility variable is valid, and names devices that exist"),
    _driver("debug-variables", "no variable attaches a debugger or a profiler", backends=_CUDA),
    _driver("operators", "the toolkit has operator binaries for this chip", backends=_ASCEND),
    _driver("lost-devices", "the driver lists every device of the host", about_other_devices=True),
    INIT,
    FREE_MEMORY,
    _quick("malloc", "a small memory test passes, and copies are exact", column="malloc"),
    _quick("rng-uniform", "uniform random numbers are right", column="rng"),
    _quick("rng-normal", "normal random numbers are right", column="rng"),
    _quick("fused-reduce", "fused and unfused reductions match NumPy", column="reduce"),
    _quick(
        "tensor-cores",
        "a small fp16 matrix multiplication is exact on every SM or CU",
        column="reduce",
        backends=_GPUS,
    ),
    _large("memory-sweep", "a memory test that covers most of the free memory passes"),
    _depth("compute-units", "every SM, CU or core computes correctly in every datatype"),
    _depth("matmul", "every matrix unit multiplies exactly"),
    GEMM,
    _large("burn-in", "results stay the same under a long, full load", level="deep", is_load=True),
    BANDWIDTH,
    PEER_COPY,
    XID,
    _telemetry(
        "health",
        "the driver reports no lost device, no alarm, and no need for a reset",
        again="standard",
        shows_skip=ACCELERATORS,
    ),
    _telemetry("ecc", "no uncorrectable memory error since the driver started", again="quick"),
    _telemetry("memory-repair", "no bad memory is waiting to be retired", again="standard"),
    _telemetry("thermal", "the device is not slowed by heat or power", again="standard"),
    PCIE,
    PCIE_ERRORS,
    _telemetry("links", "the links to other devices are up", again="standard", only_warns=True),
    FABRIC,
    _telemetry(
        "modes",
        "the compute mode, partitioning, licence and chip override allow a job",
        backends=_GPUS,
        is_evidence=False,
    ),
    _telemetry(
        "inforom", "the InfoROM is intact", backends=_CUDA, level="standard", only_warns=True
    ),
    *map(_framework, FRAMEWORKS),
    WORKLOAD,
    ALL_REDUCE,
)
CHECKS = {check.name: check for check in _ROWS}  # those that a plan can include

DISCOVERY = {
    name: _selection(f"discover-{name}", f"the {name} driver starts, and lists its devices")
    for name in BACKENDS
}
AUTO = _selection("auto", "`--device auto` chose the CPU")
DEVICE_COUNT = _selection("device-count", "the devices that were asked for are visible")
LOCK = _step("lock", "no other job has reserved the device")
LABELS = _step("labels", "the serial number and the firmware version can be read")
USERS = _step("users", "the processes on the device can be listed, for `--on-busy skip`")
MONITORING = _step("monitoring", "the monitoring library (NVML or DCMI) does not crash")
RELEASE = _step("release", "the context can be released, and the worker ends", level="quick")
EVIDENCE = _step("evidence", "at least one check could read the device's state")
SOAK = _added("soak", "the deep level ran for all of `--duration`", column="depth")
RUN = _added("run", "the run could start, and it finished")
CONFIG = _added("config", "the configuration files can be read in time")
PICK = _added("pick", "enough healthy devices were found for the job")
COMPARE = _added(
    "compare",
    "a command does not fail, or give a different result, on only one device",
    column="compare",
)
_baseline = partial(_added, column="baseline")
BASELINE = _baseline("baseline", "no rate is far below the same rate in `--baseline`")
BASELINE_COUNTS = _baseline(
    "baseline-counts", "there are as many devices, links and ports as in `--baseline`"
)
_history = partial(_added, column="history")
REMEMBERED_FAULT = _history("history", "the history has no unrepaired fault of the device")
GROWN_COUNTERS = _history("history-counters", "no error counter has grown since the last run")
LOWER_RATES = _history("history-rates", "no rate is far below its usual value")
FEWER_LINKS = _history("history-links", "as many links and RDMA ports are up as before")
FEWER_DEVICES = _added("history-devices", "the host has as many devices as before")
CHANGED_DRIVER = _added("history-driver", "the driver's version has not changed")
HISTORY_FILE = _added("history-file", "the history file can be read and written")
CLUSTER = _added("cluster", "the host can all-reduce with the other hosts")
NCCL_NETWORK = _selection("nccl-network", "NCCL uses the host's RDMA ports, and not TCP")
FLEET = _added("fleet", "the host returned a report")
ODD_DRIVER = _added("odd-driver", "the host has the same driver as most hosts")
ODD_COUNT = _added("odd-count", "the host has as many devices as most hosts")
ODD_FIRMWARE = _added("odd-firmware", "the host has the same firmware as most hosts")
ODD_PORTS = _added("odd-ports", "the host has as many active RDMA ports as most hosts")
ODD_LINKS = _added("odd-links", "the device has as many links up as those of other hosts")
ODD_RESULT = _added(
    "odd-result", "the device's `workload` gives the same results as on other hosts"
)
SLOW = _added("slow", "the device is not much slower than those of other hosts")
STALE = _added("stale", "the host's report is recent")
COMPARISONS_OF_HOSTS = (
    *(ODD_DRIVER, ODD_COUNT, ODD_FIRMWARE, ODD_PORTS, ODD_LINKS, ODD_RESULT),
    *(SLOW, STALE, BASELINE, BASELINE_COUNTS),
)

_OTHER_ROWS = (
    *DISCOVERY.values(),
    *(AUTO, DEVICE_COUNT, LOCK, LABELS, USERS, MONITORING, RELEASE, EVIDENCE, SOAK, RUN, PICK),
    *(REMEMBERED_FAULT, GROWN_COUNTERS, LOWER_RATES, FEWER_LINKS, FEWER_DEVICES, CHANGED_DRIVER),
    *(HISTORY_FILE, CONFIG, COMPARE, CLUSTER, NCCL_NETWORK, FLEET, *COMPARISONS_OF_HOSTS),
)
REGISTRY = {row.name: row for row in (*_ROWS, *_OTHER_ROWS)}


def row_of(name: str) -> CheckSpec:
    """Find a name's row. A name that has none is a site's script, or is from a newer release."""
    return REGISTRY.get(name) or _added(name, "", column=SITE_COLUMN)


def load(name: str) -> Any:
    """Import a check, and return its function `run`. The frameworks share one file."""
    check = CHECKS[name]
    file = "framework" if name in FRAMEWORKS else name.replace("-", "_")
    return importlib.import_module(f"{__name__}.{check.folder}.{file}").run
