"""The GPUs that KFD, the compute part of the amdgpu driver, lists in sysfs. No library is needed.

Each partition of a card is a node of its own. A device cgroup makes other jobs' nodes unreadable.
"""

from __future__ import annotations

import functools
import glob
import os

from preflight.backends.amd.chips import Chip
from preflight.core.values import Slot
from preflight.host import pci, procfs

KFD = "/dev/kfd"
_NODES = "/sys/class/kfd/kfd/topology/nodes"
_XGMI = 11  # the type of a link
_WITHIN_CARD = 13  # the weight of a link between two partitions, or to an MI300A's own CPU
# The MI25, MI50, MI100 and MI200 have the PCI class of a display. Later ones are accelerators.
_OLDER_INSTINCTS = (0x6860, 0x66A1, 0x7388, 0x738C, 0x738E, 0x7390, 0x7408, 0x740C, 0x740F, 0x7410)
OLDER_INSTINCT_MODELS = tuple(map(hex, _OLDER_INSTINCTS))
ACCELERATOR_CLASS = "0x1200"


def _numbers(path: str) -> dict[str, int]:
    fields = procfs.fields(path, None)
    return {name: int(value) for name, value in fields.items() if value.isdecimal()}


@functools.cache
def _all_nodes() -> dict[int, dict[str, int]]:
    """Return the properties of each node, CPUs included, in the order that the runtime uses."""
    numbers = sorted(int(os.path.basename(folder)) for folder in glob.glob(f"{_NODES}/[0-9]*"))
    return {number: _numbers(f"{_NODES}/{number}/properties") for number in numbers}


class Gpu:
    """A whole GPU, or a partition of one."""

    def __init__(self, node: int, properties: dict[str, int]) -> None:
        self.node, self._properties, self._folder = node, properties, f"{_NODES}/{node}"
        version, location = (properties.get(k, 0) for k in ("gfx_target_version", "location_id"))
        self.chip = Chip(version // 10000, version // 100 % 100, version % 100)
        self.slot: Slot = (properties.get("domain", 0), location >> 8, location >> 3 & 31)
        self.model = f"{properties.get('device_id', 0):#06x}"
        self.unique_id = properties.get("unique_id", 0)  # partitions may share it; 0 means none
        self.compute_units = properties["simd_count"] // (properties.get("simd_per_cu") or 4)
        self.render_node = f"/dev/dri/renderD{properties.get('drm_render_minor', 0)}"

    @functools.cached_property
    def _xgmi_links(self) -> list[dict[str, int]]:
        """The xGMI links to other GPU nodes."""
        links = map(_numbers, glob.glob(f"{self._folder}/io_links/*/properties"))
        cpus = {node for node, each in _all_nodes().items() if each.get("simd_count") == 0}
        return [link for link in links if link.get("type") == _XGMI and link["node_to"] not in cpus]

    @functools.cached_property
    def nodes_of_card(self) -> list[int]:
        within = (link["node_to"] for link in self._xgmi_links if link["weight"] == _WITHIN_CARD)
        return sorted({self.node, *within})

    @property
    def is_partition(self) -> bool:
        return len(self.nodes_of_card) > 1

    @property
    def pci(self) -> str:
        """The card's address. KFD puts a partition's number in place of the function."""
        function = 0 if self.is_partition else self._properties.get("location_id", 0) & 7
        return "{:04x}:{:02x}:{:02x}.{}".format(*self.slot, function)

    @property
    def card_folder(self) -> str:
        return pci.folder_of(self.pci)

    def linked_cards(self) -> int | None:
        """Count the other cards that xGMI reaches. None if this job cannot tell them apart."""
        nodes = {link["node_to"] for link in self._xgmi_links} - set(self.nodes_of_card)
        slots = [gpu.slot for gpu in gpus() if gpu.node in nodes]
        if len(slots) == len(nodes):
            return len(set(slots))
        return None if self.is_partition else len(nodes)

    @property
    def is_data_centre(self) -> bool:
        if self.chip.cdna or self.model in OLDER_INSTINCT_MODELS:
            return True
        return procfs.read(f"{self.card_folder}/class").startswith(ACCELERATOR_CLASS)

    @property
    def is_integrated_graphics(self) -> bool:
        """A chip that is newer than our table is recognised by its northbridge voltage sensor."""
        if self.is_data_centre:
            return False
        labels = map(procfs.read, glob.glob(f"{self.card_folder}/hwmon/hwmon*/in1_label"))
        return self.chip.is_integrated_graphics or "vddnb" in labels

    def kfd_id(self) -> str:
        """Return the number by which KFD's list of processes names this GPU."""
        return procfs.read(f"{self._folder}/gpu_id")

    def memory_bytes(self) -> int | None:
        """Return how much memory this node may allocate."""
        return _numbers(f"{self._folder}/mem_banks/0/properties").get("size_in_bytes")

    def last_cache_bytes(self) -> int:
        """Return the size of the last level of cache. HIP reports only the second level."""
        last = self._properties.get("caches_count", 0) - 1
        return 1024 * _numbers(f"{self._folder}/caches/{last}/properties").get("size", 0)


@functools.cache
def gpus() -> list[Gpu]:
    return [Gpu(node, each) for node, each in _all_nodes().items() if each.get("simd_count")]


def is_listed() -> bool:
    """Tell whether this process can see KFD's list at all."""
    return bool(_all_nodes())


def given_gpus() -> list[Gpu]:
    """Return the GPUs whose device nodes the job was given."""
    return [gpu for gpu in gpus() if os.path.exists(KFD) and os.path.exists(gpu.render_node)]
