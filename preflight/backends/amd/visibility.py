"""Parses the two layers of visibility variables, as ROCm 6.4 does.

ROCR_VISIBLE_DEVICES applies first. HIP_VISIBLE_DEVICES, or else CUDA_VISIBLE_DEVICES, then chooses
among the GPUs that are left. In both layers an empty value hides every GPU.
"""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from preflight.backends.amd import topology
from preflight.backends.amd.topology import Gpu
from preflight.backends.base.detection import NO_DEVICE_VALUES
from preflight.backends.base.installation import Visibility
from preflight.host import slurm

ROCR, HIP, CUDA = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"
_ENTRY = re.compile(r"0|[1-9][0-9]{0,8}|GPU-[0-9a-fA-F]{1,16}")


class Layer(NamedTuple):
    """One variable, and the GPUs that it leaves visible."""

    visibility: Visibility
    gpus: list[Gpu]

    @property
    def hides_all(self) -> bool:
        """Whether the variable is meant to hide every GPU."""
        value = self.visibility.value
        return value is not None and value.strip().lower() in NO_DEVICE_VALUES


def _find(entry: str, gpus: list[Gpu], is_rocr: bool) -> Gpu | None:
    if entry.isdecimal():
        return gpus[int(entry)] if int(entry) < len(gpus) else None
    digits = entry[4:].lower() if is_rocr else entry[4:]
    found = [gpu for gpu in gpus if gpu.unique_id and f"{gpu.unique_id:016x}".startswith(digits)]
    # The partitions of a card share a UUID. ROCr refuses that, and HIP takes the first.
    return found[0] if len(found) == 1 or (found and not is_rocr) else None


def _layer(variable: str, gpus: list[Gpu]) -> Layer:
    if (value := os.environ.get(variable)) is None:
        return Layer(Visibility(variable, None), gpus)
    is_rocr, typed = variable == ROCR, value.split(",")
    entries: list[str] = []
    visible: list[Gpu] = []
    flaw = None
    for place, entry in enumerate(map(str.strip, typed) if is_rocr else typed):
        if not _ENTRY.fullmatch(entry):
            # One last -1, or a trailing comma, is a deliberate end.
            flaw = flaw if typed[place:] in ([""], ["-1"]) else f"it stops at {entry!r}"
            break
        if (gpu := _find(entry, gpus, is_rocr)) is None:
            entries += typed[place:]
            break
        if gpu not in visible:
            entries.append(entry)
            visible.append(gpu)
            continue
        flaw = f"it {'stops at' if is_rocr else 'ignores'} the second {entry}"
        if is_rocr:
            break
    return Layer(Visibility(variable, value, tuple(entries), flaw), visible)


def drop_slurms_copy() -> None:
    """In a prolog or an epilog, Slurm gives the host's indices in both layers. Apply them once."""
    if slurm.is_in_hook() and os.environ.get(CUDA, "") == os.environ.get(ROCR):
        os.environ.pop(CUDA, None)


def layers() -> tuple[Layer, Layer]:
    """Return the outer and the inner layer. The runtime omits a GPU that this user cannot open."""
    usable = [gpu for gpu in topology.given_gpus() if os.access(gpu.render_node, os.R_OK | os.W_OK)]
    outer = _layer(ROCR, usable)
    return outer, _layer(CUDA if CUDA in os.environ and HIP not in os.environ else HIP, outer.gpus)


def combined() -> Visibility:
    """Describe both layers as one. If the outer layer is wrong, it is the one that is named."""
    (outer, outer_gpus), (inner, _) = layers()
    if outer.value is None or inner.value is None:
        return inner if outer.value is None else outer
    absent = outer.entries[len(outer_gpus) :]
    if flaw := outer.flaw or (absent and f"there is no device {absent[0]} here"):
        return outer._replace(entries=inner.entries[: len(outer_gpus)], flaw=flaw)
    return inner._replace(outer=f"{ROCR}={outer.value!r}")
