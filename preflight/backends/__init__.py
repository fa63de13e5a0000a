"""The back ends. This registry loads none of them: only workers do."""

from __future__ import annotations

from typing import NamedTuple


class Registration(NamedTuple):
    aliases: tuple[str, ...] = ()
    accelerator: bool = True  # part of `--device all`
    frameworks: tuple[str, ...] = ()  # those that `--framework` can run on it


BACKENDS = {
    "cuda": Registration(("gpu", "nvidia"), frameworks=("cupy", "torch", "jax", "mindspore")),
    "ascend": Registration(("npu", "huawei"), frameworks=("torch", "mindspore")),
    "cpu": Registration(accelerator=False, frameworks=("torch", "jax", "mindspore")),
    "opencl": Registration(accelerator=False),  # or `all` would check NVIDIA's cards twice
}


def module_of(backend: str) -> str:
    """The module whose `create()` returns the back end."""
    return f"{__name__}.{backend}.backend"
