"""An AMD GPU's telemetry, from the driver's files. It needs no library and no root."""

from __future__ import annotations

import re

from preflight.backends.amd import events, topology
from preflight.backends.amd.card import Card
from preflight.backends.amd.chips import Chip
from preflight.backends.amd.installation import module_version
from preflight.backends.base import codes, sensors
from preflight.backends.base.sensors import optional
from preflight.core.errors import NotFitted, Unavailable
from preflight.host import pci

_XGMI_BLOCK = "xgmi_wafl"
_LINK_BLOCKS = (_XGMI_BLOCK, "pcie_bif")
_AMD = "0x1002"


class AmdSensors(sensors.Sensors):
    """The readings of a GPU's card. `code_chip` is the chip that the runtime takes it for."""

    def __init__(self, gpu: topology.Gpu, card: Card, code_chip: Chip) -> None:
        self._gpu = gpu
        self._card = card
        self._code_chip = code_chip
        self.pci_address = gpu.pci

    def labels(self) -> sensors.Labels:
        files = ("serial_number", "product_number", "vbios_version")
        serial, board, firmware = (optional(self._card.text, name) or None for name in files)
        return sensors.Labels(serial, board, firmware, module_version())

    def health(self) -> sensors.Health:
        if self._card.answers_on_bus():
            return sensors.Health("normal")
        return sensors.Health("absent", ("the GPU does not respond on the PCI bus",))

    def _ras_counts(self, links: bool) -> dict[str, dict[str, int]]:
        """Return the uncorrectable (`ue`) and corrected (`ce`) errors of each block of the chip."""
        found = {}
        for name in (*self._card.names("ras/*_err_count"), *self._card.names("ras/aca_*")):
            block = name.removeprefix("ras/").removeprefix("aca_").removesuffix("_err_count")
            if (block in _LINK_BLOCKS) != links:
                continue
            # A healthy chip may refuse the query for a minor block, but not for its memory.
            content = self._card.text(name) if block == "umc" else optional(self._card.text, name)
            if content:
                counts = {kind: int(n) for kind, n in re.findall(r"(ue|ce): (\d+)", content)}
                if len(counts) < 2:
                    codes.failed_queries.add(name)
                    raise Unavailable(f"{name} says: {content}")
                found[block] = counts
        return found

    def ecc(self) -> sensors.Ecc:
        if not (blocks := self._ras_counts(links=False).values()):
            raise Unavailable("the driver counts no ECC errors on this GPU")
        uncorrectable, corrected = (sum(each[kind] for each in blocks) for kind in ("ue", "ce"))
        return sensors.Ecc(True, uncorrectable, corrected, outlasts_reset=True)

    def repairs(self) -> sensors.Repairs:
        if not self._card.names("mem_info_vram_total"):  # then the driver marks each page as failed
            raise Unavailable("the host manages this GPU's memory")
        states = re.findall(r"(?m): ([RPF])$", self._card.text("ras/gpu_vram_bad_pages"))
        pending = ("page",) if "P" in states else ()
        return sensors.Repairs("page", states.count("R"), pending, "F" in states, has_spares=False)

    def _hwmon(self, name: str, divisor: int) -> int | None:
        values = (optional(self._card.number, each) for each in self._card.names(f"hwmon/*/{name}"))
        return next((value // divisor for value in values if value), None)

    def _temperature(self, sensor: int) -> tuple[int | None, int | None]:
        """Return a sensor's reading, and the temperature at which the GPU slows down."""
        return self._hwmon(f"temp{sensor}_input", 1000), self._hwmon(f"temp{sensor}_crit", 1000)

    def thermals(self) -> sensors.Thermals:
        """The sensors are 1 for the chip's edge, 2 for its hottest spot, and 3 for the memory."""
        celsius, limit = self._temperature(2)
        if celsius is None:
            celsius, limit = self._temperature(1)
        if celsius is None:
            raise Unavailable("the driver reports no temperature")
        memory, memory_limit = self._temperature(3)
        is_memory_hot = memory and memory_limit and memory >= memory_limit
        return sensors.Thermals(
            celsius,
            limit,
            slowdowns=("hot memory",) if is_memory_hot else (),
            milliwatts=self._hwmon("power1_input", 1000) or self._hwmon("power1_average", 1000),
            milliwatt_limit=self._hwmon("power1_cap", 1000),
            more={"memory_celsius": memory},
        )

    def power_limit(self) -> sensors.PowerLimit:
        limit, default = self._hwmon("power1_cap", 1000), self._hwmon("power1_cap_default", 1000)
        if not (limit and default):
            raise Unavailable("the driver reports no power limit")
        return sensors.PowerLimit(limit, default)

    def pcie(self) -> sensors.Pcie:
        """An idle GPU lowers its link's width and speed together, so only full speed is active."""
        link = None if self._gpu.is_integrated_graphics else pci.outer_link(self._gpu.pci, _AMD)
        if link is None:
            raise Unavailable("its PCIe link cannot be read")
        replays = optional(self._card.number, "pcie_replay_count")
        return sensors.Pcie(
            link.width,
            link.most_width,
            link.slot_known,
            link.generation == link.most_generation,
            link.generation,
            link.most_generation,
            replays,
            self.growth.of("replays", replays) or 0,
            self.growth.seconds(),
        )

    def _links_up(self) -> int | None:
        """Prefer the count of physical links. On an MI250 that differs between GPUs by design."""
        listed = optional(self._card.text, "xgmi_num_links") if self._gpu.chip.cdna >= 3 else None
        counts = re.findall(r"[0-9a-f]{2}", listed or "")
        return sum(int(count, 16) for count in counts) or self._gpu.linked_cards()

    def links(self) -> sensors.Links:
        gpu, up = self._gpu, self._links_up()
        if up == 0:
            # A bridge between PCIe cards is optional. From the MI300 on, links are built in.
            peers = (each for each in topology.gpus() if each.model == gpu.model)
            most = max(each.linked_cards() or 0 for each in peers) if gpu.chip.cdna >= 3 else 0
            if not most:
                raise NotFitted("it has no xGMI link")
            return sensors.Links("xGMI", 0, most, up_on_others=(most,))
        counts = (optional(self._ras_counts, True) or {}).get(_XGMI_BLOCK, {})
        return sensors.Links(
            "xGMI",
            up or 0,
            up or 0,
            failures=counts.get("ue"),
            new_corrected=self.growth.of("xgmi", counts.get("ce")),
            comparable=gpu.chip.cdna >= 3,
        )

    def modes(self) -> sensors.Modes:
        real, code, is_partition = self._gpu.chip, self._code_chip, self._gpu.is_partition
        override = None
        if real.major and real != code:
            summary = f"HSA_OVERRIDE_GFX_VERSION makes this {real} run the code of a {code}"
            override = sensors.ChipOverride(summary, real.can_run_code_of(code))
        return sensors.Modes(
            "shared", None, is_partition, False, is_virtual=is_partition, chip_override=override
        )

    def events(self) -> list[sensors.Event]:
        return [event for event in events.logged() if event.pci == self._gpu.pci]
