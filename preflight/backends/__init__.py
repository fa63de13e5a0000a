"""The back ends. This registry loads none of them: only workers do."""

from __future__ import annotations

from typing import NamedTuple


class Registration(NamedTuple):
    aliases: tuple[str, ...] = ()
    accelerator: bool = True  # part of `--device all`


BACKENDS = {
    "cuda": Registration(("gpu", "nvidia")),
    "ascend": Registration(("npu", "huawei")),
    "cpu": Registration(accelerator=False),
}


def module_of(backend: str) -> str:
    """The module whose `create()` returns the back end."""
    return f"{__name__}.{backend}.backend"
