"""Looks for AMD and Intel compute GPUs, without their drivers. Integrated graphics do not count."""

import glob
import os

from preflight.backends.base import detection
from preflight.backends.base.sensors import optional
from preflight.core.values import slot_of
from preflight.host import pci, processes, procfs

_KFD = "/dev/kfd"
_KFD_NODES = "/sys/class/kfd/kfd/topology/nodes/*/properties"
# The targets of AMD's desktop and laptop processors, as KFD writes them: gfx1103 is 110003.
_INTEGRATED_TARGETS = (
    *(70000, 80001, 90002, 90012, 100103, 100303, 100305, 100306, 100307, 110003),
    *range(110500, 110600),
)


def _amd() -> list[str]:
    if not detection.nodes(_KFD):
        is_hidden = processes.may_be_in_container()
        functions = [] if is_hidden else optional(pci.functions, ("0x1002",), ("0x1200",)) or []
        return [f"an AMD accelerator at {function.address}" for function in functions]
    nodes = [procfs.fields(path, None) for path in glob.glob(_KFD_NODES)]
    gpus = [node for node in nodes if node.get("simd_count", "0") != "0"]
    is_known = bool(nodes) and all(nodes)
    if is_known and all(
        int(gpu.get("gfx_target_version", 0)) in _INTEGRATED_TARGETS for gpu in gpus
    ):
        return []
    return [f"an AMD GPU ({_KFD})"]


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
