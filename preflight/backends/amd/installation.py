"""How the amdgpu driver is set up on this host, and which GPUs it does not offer."""

from __future__ import annotations

import glob
import os

from preflight.backends.amd import events, topology, visibility
from preflight.backends.base import detection, installation
from preflight.backends.base.installation import DriverStatus, Inventory, Unlisted
from preflight.backends.base.sensors import optional
from preflight.core.errors import Unavailable
from preflight.host import pci, procfs

_AMD = ("0x1002",)
_OTHER_VENDORS = ("/dev/nvidia[0-9]*", "/dev/davinci[0-9]*")


def module_version() -> str | None:
    """Return the kernel module's version. The module that comes with Linux has none of its own."""
    if not os.path.isdir("/sys/module/amdgpu"):
        return None
    return procfs.read("/sys/module/amdgpu/version") or os.uname().release


def _render_nodes(address: str) -> list[str]:
    """Return the card's own render node. Its further partitions are not on the PCI bus."""
    folders = glob.glob(f"{pci.folder_of(address)}/drm/renderD*")
    return [f"/dev/dri/{os.path.basename(folder)}" for folder in folders]


class AmdInstallation(installation.Installation):
    """The amdgpu kernel module, and its device nodes."""

    log_pattern = r"amdgpu|\bkfd\b"

    def functions(self) -> list[pci.Function]:
        """A display card counts only if KFD lists one of its model, since KFD omits some chips."""
        models = {*topology.OLDER_INSTINCT_MODELS, *(gpu.model for gpu in topology.gpus())}
        displays = [each for each in pci.functions(_AMD, ("0x03",)) if each.model in models]
        return [*pci.functions(_AMD, (topology.ACCELERATOR_CLASS,)), *displays]

    def device_nodes(self) -> list[str]:
        cards = (function.address for function in optional(self.functions) or ())
        return [node for card in cards for node in _render_nodes(card) if os.path.exists(node)]

    def nodes(self, status: DriverStatus) -> installation.Nodes:
        gpus = [gpu for gpu in topology.given_gpus() if not gpu.is_integrated_graphics]
        has_all = status.wants_all and visibility.combined().value is None
        own = [gpu.render_node for gpu in gpus] if has_all or not status.devices else []
        return installation.Nodes((topology.KFD,), tuple(own))

    def versions(self) -> installation.Versions:
        return installation.Versions(module_version(), None, None, False)

    def visibility(self) -> installation.Visibility:
        found = visibility.combined()
        if found.variable == visibility.CUDA and detection.nodes(*_OTHER_VENDORS):
            raise Unavailable(f"{visibility.CUDA} is meant for another vendor's devices")
        return found

    def inventory(self, status: DriverStatus, compare: bool) -> Inventory:
        """HIP omits a chip that it does not support, so only a peer of a listed GPU is missing."""
        gpus, usable = topology.gpus(), visibility.layers()[0].gpus if compare else []
        models = {gpu.model for gpu in gpus if gpu.slot in status.slots}
        missing = (gpu for gpu in usable if gpu.model in models and gpu.slot not in status.slots)
        unlisted = [
            Unlisted("the driver lists the GPU, but HIP does not", gpu.pci) for gpu in missing
        ]
        return Inventory(list(dict.fromkeys(gpu.pci for gpu in gpus)), unlisted)

    def logged_losses(self) -> list[Unlisted]:
        return events.losses()

    def is_set_aside(self, address: str) -> bool:
        return not all(map(os.path.exists, _render_nodes(address)))
