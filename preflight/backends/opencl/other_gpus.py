"""Looks for AMD and Intel compute GPUs, without their drivers. Integrated graphics do not count."""

import os

from preflight.backends.amd import topology
from preflight.backends.base import detection
from preflight.backends.base.sensors import optional
from preflight.core.values import slot_of
from preflight.host import pci, processes


def _amd() -> list[str]:
    """The AMD back end finds the GPUs that KFD lists. These are the ones that it cannot."""
    if detection.nodes(topology.KFD):
        return [] if topology.is_listed() else [f"an AMD GPU ({topology.KFD})"]
    if processes.may_be_in_container():
        return []
    functions = optional(pci.functions, ("0x1002",), (topology.ACCELERATOR_CLASS,)) or []
    return [f"an AMD accelerator at {function.address}" for function in functions]


def _intel() -> list[str]:
    if processes.may_be_in_container() and not detection.nodes("/dev/dri/renderD*"):
        return []
    functions = optional(pci.functions, ("0x8086",), ("0x03",)) or []
    # Intel's integrated graphics is always on bus 0.
    discrete = [function for function in functions if slot_of(function.address)[1]]
    return [f"an Intel GPU at {function.address}" for function in discrete]


def compute_gpus() -> list[str]:
    """Describe each AMD or Intel compute GPU that seems to be present."""
    hides_amd = os.environ.get("ROCR_VISIBLE_DEVICES") in ("", "-1")
    return ([] if hides_amd else _amd()) + _intel()
