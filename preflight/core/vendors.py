"""What the supervisor knows of each back end, without loading it."""

from __future__ import annotations

from typing import NamedTuple


class Registration(NamedTuple):
    """A row of the table of back ends."""

    aliases: tuple[str, ...] = ()
    accelerator: bool = True  # part of `--device all`
    frameworks: tuple[str, ...] = ()  # those that `--framework` can run on it
    variable: str | None = None  # the one that chooses which devices a job sees
    without_peer_access: str | None = None  # how a job can do without copies between devices
    setup_script: str | None = None  # what a job has to source before it can use the toolkit


BACKENDS = {
    "cuda": Registration(
        ("gpu", "nvidia"),
        frameworks=("cupy", "torch", "jax", "mindspore"),
        variable="CUDA_VISIBLE_DEVICES",
        without_peer_access="NCCL_P2P_DISABLE=1",
    ),
    "ascend": Registration(
        ("npu", "huawei"),
        frameworks=("torch", "mindspore"),
        variable="ASCEND_RT_VISIBLE_DEVICES",
        setup_script="set_env.sh",
    ),
    "cpu": Registration(accelerator=False, frameworks=("torch", "jax", "mindspore")),
    "opencl": Registration(accelerator=False),  # or `all` would check NVIDIA's cards twice
}
ALL = tuple(BACKENDS)
ACCELERATORS = tuple(name for name in BACKENDS if BACKENDS[name].accelerator)
VARIABLES = tuple(entry.variable for entry in BACKENDS.values() if entry.variable)
CONTAINER_VARIABLES = ("NVIDIA_VISIBLE_DEVICES", "ASCEND_VISIBLE_DEVICES")  # a runtime reads these
FRAMEWORKS = tuple(dict.fromkeys(name for entry in BACKENDS.values() for name in entry.frameworks))
NAME_FILLER = r"^NVIDIA |\((R|TM)\)| (\d+-Core )?Processor"  # words that a narrow table can drop
OTHER_GPUS = "opencl"  # through which `--device auto` checks GPUs that have no back end


def module_of(backend: str) -> str:
    """Name the module whose `create()` returns the back end."""
    return f"preflight.backends.{backend}.backend"


MAX_DEVICES = 4096  # on one host
