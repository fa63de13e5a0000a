"""The back ends. This registry loads none of them: only workers do."""

from __future__ import annotations

from typing import NamedTuple


class Registration(NamedTuple):
    aliases: tuple[str, ...] = ()
    accelerator: bool = True  # part of `--device all`
    frameworks: tuple[str, ...] = ()  # those that `--framework` can run on it
    variable: str | None = None  # the one that chooses which devices a job sees
    without_peer_access: str | None = None  # how a job can do without copies between devices


BACKENDS = {
    "cuda": Registration(
        ("gpu", "nvidia"),
        frameworks=("cupy", "torch", "jax", "mindspore"),
        variable="CUDA_VISIBLE_DEVICES",
        without_peer_access="NCCL_P2P_DISABLE=1",
    ),
    "ascend": Registration(
        ("npu", "huawei"), frameworks=("torch", "mindspore"), variable="ASCEND_RT_VISIBLE_DEVICES"
    ),
    "cpu": Registration(accelerator=False, frameworks=("torch", "jax", "mindspore")),
    "opencl": Registration(accelerator=False),  # or `all` would check NVIDIA's cards twice
}
OTHER_GPUS = "opencl"  # through which `--device auto` checks GPUs that have no back end


def module_of(backend: str) -> str:
    """The module whose `create()` returns the back end."""
    return f"{__name__}.{backend}.backend"
