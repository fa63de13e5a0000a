"""What the supervisor and the framework scripts know about each vendor.

This module loads no back end. A new back end needs one row in `BACKENDS`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from preflight.core import limits

if TYPE_CHECKING:

    class _Identity(Protocol):
        """The fields of a device's `Identity` that a vendor's rules read."""

        @property
        def name(self) -> str: ...
        @property
        def uuid(self) -> str | None: ...
        @property
        def physical_id(self) -> int | None: ...


class Framework(NamedTuple):
    """How one framework uses a vendor's devices. The scripts get this in their request."""

    device: str  # the framework's name for the devices
    packages: tuple[str, ...] = ()  # what to install, if that is not the framework's own name
    plugin: str | None = None  # a module to import as well, of the same release as the framework
    build: str | None = None  # the attribute of `torch.version` that a suitable build sets
    # For each CPU architecture, the first release whose default build is suitable.
    default_build_since: Mapping[str, tuple[int, ...]] = {}
    compiles_operators: bool = False  # at their first use, which is slow
    how_to_install: str | None = None  # if pip's default build does not suit the devices


class LibraryLog(NamedTuple):
    """The debug log of a collective library. Only this log names the network that it chose."""

    file_variable: str
    environment: Mapping[str, str]  # turns the log on
    network_prefix: str  # precedes the name of the network
    warning_prefix: str


class TcpFallback(NamedTuple):
    """How to recognise that a collective library uses TCP, and not RDMA."""

    network: str  # the name of TCP in the library's log
    variable: str  # a job sets this to that name if it wants TCP
    fix: str


class Library(NamedTuple):
    """The collective library through which torch.distributed uses a vendor's devices."""

    name: str
    torch_name: str
    nbytes: int  # of each all-reduce; less would not saturate the links
    interface_variable: str  # chooses the network interface on which ranks find each other
    min_share: limits.Limit = limits.MIN_PAIR_RATE  # of the usual rate
    seconds: float = 120.0  # the deadline of an all-reduce; NCCL has taken 55 s to start on 8 B200
    restart_seconds: float = 0.0  # after its ranks are killed, it may refuse to start for this long
    restart_error: str | None = None  # the error code of that refusal
    job_variables: tuple[str, ...] = ()  # these describe the job's group; our ranks unset them
    pair_environment: Mapping[str, str] = {}  # for the rounds in which pairs of hosts are compared
    log: LibraryLog | None = None
    tcp_fallback: TcpFallback | None = None
    # Takes the devices, and whether other hosts take part. Says why it does not support them.
    why_unsupported: Callable[[Sequence[_Identity], bool], str | None] | None = None


class Vendor(NamedTuple):
    """A row of `BACKENDS`."""

    aliases: tuple[str, ...] = ()
    accelerator: bool = True  # part of `--device all`
    variables: tuple[str, ...] = ()  # these choose which devices a job sees
    container_variables: tuple[str, ...] = ()  # these choose which devices a container gets
    toolkit_variables: tuple[str, ...] = ()  # these say which toolkit is used, and how
    # The variable that moves a kernel cache, and the cache's default place in the home folder.
    caches: Mapping[str, str | None] = {}
    packages: tuple[str, ...] = ()  # the Python packages that the back end imports
    name_filler: str | None = None  # matches the words of a model name that a narrow table omits
    without_peer_access: str | None = None  # the setting that turns off copies between devices
    setup_script: str | None = None  # what a job has to source before it can use the toolkit
    frameworks: Mapping[str, Framework] = {}  # those that `--framework` can run
    collectives: Library | None = None
    # Makes this the second choice on a host with another vendor's devices. See `runner/selection`.
    # Without this device node, it is searched for only if it is named, or if nothing else is found.
    second_choice_node: str | None = None
    # For the variable that gives a job its devices: another that it overrides, and should equal.
    overrides_variable: Mapping[str, str] = {}


def _why_not_nccl(devices: Sequence[_Identity], across_hosts: bool) -> str | None:
    if any((device.uuid or "").startswith("MIG-") for device in devices):
        return "NCCL does not work on MIG instances"
    return None


_FIRST_GENERATION_910 = r"Ascend910(A|B|ProA|ProB|PremiumA)?"
_FIRST_VIRTUAL_NPU = 100  # MindCluster's MinVDevID


def _why_not_hccl(devices: Sequence[_Identity], across_hosts: bool) -> str | None:
    """These limits are from the constraints in HCCL's user guide."""
    model, chips = devices[0].name, [device.physical_id or 0 for device in devices]
    if max(chips) >= _FIRST_VIRTUAL_NPU:
        return "HCCL does not work on a virtual NPU"
    if across_hosts and model.startswith("Ascend310"):
        return f"HCCL does not work across hosts on {model}"
    is_in_one_half = len({chip // 4 for chip in chips}) == 1
    is_allowed = len(chips) == 8 or (len(chips) != 3 and is_in_one_half)
    if re.fullmatch(_FIRST_GENERATION_910, model) and not is_allowed:
        return f"on {model}, HCCL needs 8 chips, or 1, 2 or 4 from chips 0-3 or 4-7"
    return None


_NCCL = Library(
    "NCCL",
    torch_name="nccl",
    nbytes=256 << 20,
    interface_variable="NCCL_SOCKET_IFNAME",
    job_variables=("NCCL_COMM_ID",),
    # On two hosts NCCL prefers a tree, which uses half of the network and so hides a slow port.
    pair_environment={"NCCL_ALGO": "Ring"},
    log=LibraryLog(
        file_variable="NCCL_DEBUG_FILE",
        environment={"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT"},
        network_prefix="Using network",
        warning_prefix="NCCL WARN",
    ),
    tcp_fallback=TcpFallback(
        network="Socket",
        variable="NCCL_NET",
        fix="Give the job /dev/infiniband and libibverbs (rdma-core), and check NCCL_IB_HCA. "
        "Running the job itself with NCCL_DEBUG=INFO shows why no port is used.",
    ),
    why_unsupported=_why_not_nccl,
)
_RCCL = _NCCL._replace(name="RCCL", why_unsupported=None)  # it has NCCL's names and variables
_HCCL = Library(
    "HCCL",
    torch_name="hccl",
    nbytes=256 << 20,
    interface_variable="HCCL_SOCKET_IFNAME",
    seconds=160.0,  # HCCL gives up on a peer after 140 s, and its message names that peer
    restart_seconds=10.0,
    restart_error="EJ0001",
    job_variables=("RANK_TABLE_FILE", "TORCH_HCCL_ZERO_COPY"),
    why_unsupported=_why_not_hccl,
)
_GLOO = Library(
    "gloo",
    torch_name="gloo",
    nbytes=8 << 20,
    interface_variable="GLOO_SOCKET_IFNAME",
    min_share=limits.MIN_GLOO_PAIR_RATE,
)

BACKENDS = {
    "cuda": Vendor(
        aliases=("gpu", "nvidia"),
        variables=("CUDA_VISIBLE_DEVICES",),
        container_variables=("NVIDIA_VISIBLE_DEVICES",),
        toolkit_variables=("CUDA_HOME", "CUDA_PATH"),
        caches={"CUDA_CACHE_PATH": ".nv"},
        packages=("nvidia-ml-py",),
        name_filler=r"^NVIDIA ",
        without_peer_access="NCCL_P2P_DISABLE=1",
        # The packages are for CUDA 12, which also runs on a driver for CUDA 13.
        frameworks={
            "cupy": Framework("cuda", packages=("cupy-cuda12x[ctk]",)),
            "torch": Framework(
                "cuda", build="cuda", default_build_since={"x86_64": (0, 0), "aarch64": (2, 11)}
            ),
            "jax": Framework("cuda", packages=("jax[cuda12]",)),
            "mindspore": Framework("GPU"),
        },
        collectives=_NCCL,
    ),
    "ascend": Vendor(
        aliases=("npu", "huawei"),
        variables=("ASCEND_RT_VISIBLE_DEVICES",),
        container_variables=("ASCEND_VISIBLE_DEVICES",),
        toolkit_variables=("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_OPP_PATH"),
        caches={"ASCEND_CACHE_PATH": None},
        setup_script="set_env.sh",
        frameworks={
            "torch": Framework(
                "npu",
                packages=("torch", "torch-npu"),
                plugin="torch_npu",
                compiles_operators=True,  # before Atlas A2
            ),
            "mindspore": Framework("Ascend"),
        },
        collectives=_HCCL,
    ),
    "amd": Vendor(
        aliases=("rocm", "hip"),
        variables=("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
        container_variables=("AMD_VISIBLE_DEVICES",),
        toolkit_variables=("ROCM_PATH", "HSA_OVERRIDE_GFX_VERSION"),
        name_filler=r"^AMD (Instinct |(?=Radeon))",
        without_peer_access="NCCL_P2P_DISABLE=1",
        frameworks={
            "torch": Framework(
                "cuda",
                build="hip",
                how_to_install="Install PyTorch's build for ROCm, as its Get Started page shows.",
            ),
            "jax": Framework(
                "rocm",
                how_to_install="Install JAX and its ROCm plug-in, as JAX's installation page "
                "shows. Check that JAX_PLATFORMS allows rocm.",
            ),
        },
        collectives=_RCCL,
        second_choice_node="/dev/kfd",
        overrides_variable={"HIP_VISIBLE_DEVICES": "CUDA_VISIBLE_DEVICES"},
    ),
    "cpu": Vendor(
        accelerator=False,
        name_filler=r"\((R|TM)\)| (\d+-Core )?Processor",
        frameworks={
            "torch": Framework("cpu"),
            "jax": Framework("cpu"),
            "mindspore": Framework("CPU"),
        },
        collectives=_GLOO,
    ),
    # Not an accelerator, because `--device all` would then check NVIDIA's GPUs twice.
    "opencl": Vendor(accelerator=False),
}
OTHER_GPUS = "opencl"  # `--device auto` uses this for GPUs that have no back end of their own
MAX_DEVICES = 4096  # on one host

_ROWS = BACKENDS.values()
ALL = tuple(BACKENDS)
ACCELERATORS = tuple(name for name, row in BACKENDS.items() if row.accelerator)
VARIABLES = tuple(dict.fromkeys(name for row in _ROWS for name in row.variables))
CONTAINER_VARIABLES = tuple(name for row in _ROWS for name in row.container_variables)
TOOLKIT_VARIABLES = tuple(name for row in _ROWS for name in row.toolkit_variables)
CACHES = {variable: folder for row in _ROWS for variable, folder in row.caches.items()}
PACKAGES = tuple(name for row in _ROWS for name in row.packages)
FRAMEWORKS = tuple(dict.fromkeys(name for row in _ROWS for name in row.frameworks))
NAME_FILLER = "|".join(row.name_filler for row in _ROWS if row.name_filler)


def module_of(backend: str) -> str:
    """Name the module whose `create()` returns the back end."""
    return f"preflight.backends.{backend}.backend"
