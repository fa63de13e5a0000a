"""A GPU's state, from NVML and the kernel log."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import pynvml

from preflight.backends import sensors
from preflight.backends.codes import Refused
from preflight.backends.cuda import events, nvml
from preflight.backends.cuda.telemetry import Telemetry
from preflight.backends.sensors import optional
from preflight.errors import Unavailable
from preflight.host import pci

# Field ids and values of nvml.h. Older releases of pynvml lack some of their names.
_RECOVERY_ACTION = 230
_ACTIONS = {1: "a reset of the GPU", 2: "a reboot", 4: "a drain, then a reset of the GPU"}
_DRAIN_PEERS = 3
_LINK_TOTALS = {"recoveries": (59,), "corrected": (38, 52)}  # before Hopper
_LINK_COUNTERS = {"recoveries": (162,), "corrected": (161, 163)}  # one link each
_MOST_LINKS = 36
# Idling, a power cap and an administrator's clocks are left out: they are no fault.
_SLOWDOWNS = {
    0x08: "hardware slowdown",
    0x20: "thermal slowdown by the driver",
    0x40: "thermal slowdown by the hardware",
    0x80: "power brake",
}


class NvidiaSensors(sensors.Sensors):
    def __init__(self, telemetry: Telemetry, address: str | None, mode: Callable[[], int]) -> None:
        self._telemetry = telemetry
        self._address = address
        self._compute_mode = mode

    def _get(self, name: str, *arguments: object) -> Any:
        return nvml.call(f"nvmlDeviceGet{name}", self._telemetry.board, *arguments)

    def _maybe(self, name: str, *arguments: object) -> Any:
        return optional(self._get, name, *arguments)

    def _filled(self, name: str, kind: str) -> Any:
        """The answer of a query that fills a struct."""
        if not hasattr(pynvml, kind):
            raise Unavailable(f"this pynvml lacks {kind}")
        result = getattr(pynvml, kind)()
        self._get(name, ctypes.byref(result))
        return result

    def _fields(self, ids: Sequence[int | tuple[int, int]]) -> list[int | None]:
        """Each field has a status of its own."""
        values = self._maybe("FieldValues", ids) or []
        narrow = pynvml.NVML_VALUE_TYPE_UNSIGNED_INT
        return [
            None if v.nvmlReturn else v.value.uiVal if v.valueType == narrow else v.value.ullVal
            for v in values
        ]

    def health(self) -> sensors.Health:
        self._get("PciInfo")  # the plainest query that a lost GPU fails
        action = next(iter(self._fields([_RECOVERY_ACTION])), None)
        if action in _ACTIONS:
            return sensors.Health("needs-reset", (f"the driver asks for {_ACTIONS[action]}",))
        if action == _DRAIN_PEERS:
            return sensors.Health("minor", ("the driver asks for peer traffic to be drained",))
        return sensors.Health("normal")

    def ecc(self) -> sensors.Ecc:
        if not self._get("EccMode")[0]:
            return sensors.Ecc(enabled=False)
        bad, mended = (
            pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
            pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED,
        )
        sram = optional(self._filled, "SramEccErrorStatus", "c_nvmlEccSramErrorStatus_v1_t")
        return sensors.Ecc(
            True,
            self._get("TotalEccErrors", bad, pynvml.NVML_VOLATILE_ECC),
            self._maybe("TotalEccErrors", mended, pynvml.NVML_VOLATILE_ECC),
            self._maybe("TotalEccErrors", bad, pynvml.NVML_AGGREGATE_ECC),
            bool(sram and sram.bThresholdExceeded),
        )

    def repairs(self) -> sensors.Repairs:
        if rows := self._maybe("RemappedRows"):  # from Ampere on
            _, uncorrectable, pending, failed = rows
            return sensors.Repairs("row", uncorrectable, bool(pending), bool(failed))
        pending = self._get("RetiredPagesPendingStatus")
        retired = sum(len(self._maybe("RetiredPages", cause) or ()) for cause in (0, 1))
        return sensors.Repairs("page", retired, bool(pending))

    def thermals(self) -> sensors.Thermals:
        def newest(*names: str) -> Callable[..., Any]:
            full = tuple(f"nvmlDeviceGet{name}" for name in names)
            return lambda *arguments: nvml.first(full, self._telemetry.board, *arguments)

        reasons = optional(newest("CurrentClocksEventReasons", "CurrentClocksThrottleReasons"))
        temperature = newest("TemperatureV", "Temperature")
        core = pynvml.NVML_TEMPERATURE_GPU
        celsius = temperature(core) if reasons is None else optional(temperature, core)
        more = {
            "milliwatts": self._maybe("PowerUsage"),
            "milliwatt_limit": self._maybe("EnforcedPowerLimit"),
            "sm_mhz": self._maybe("ClockInfo", pynvml.NVML_CLOCK_SM),
            "memory_mhz": self._maybe("ClockInfo", pynvml.NVML_CLOCK_MEM),
            "busy_percent": getattr(self._maybe("UtilizationRates"), "gpu", None),
        }
        return sensors.Thermals(
            celsius,
            self._maybe("TemperatureThreshold", pynvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN),
            tuple(name for bit, name in _SLOWDOWNS.items() if (reasons or 0) & bit),
            more,
        )

    def pcie(self) -> sensors.Pcie:
        width, most = self._get("CurrPcieLinkWidth"), self._get("MaxPcieLinkWidth")
        if not (width and most):
            raise Unavailable("the GPU's data does not travel over PCIe")
        return sensors.Pcie(
            width,
            min(most, pci.slot_width(self._address or "") or most),
            self._maybe("CurrPcieLinkGeneration"),
            self._maybe("MaxPcieLinkGeneration"),
            self._maybe("PcieReplayCounter"),
        )

    def links(self) -> sensors.Links:
        states = [self._get("NvLinkState", 0)]
        while (
            len(states) < _MOST_LINKS
            and (state := self._maybe("NvLinkState", len(states))) is not None
        ):
            states.append(state)
        up = [link for link, state in enumerate(states) if state]

        def count(what: str) -> int:
            each = [(field, link) for link in up for field in _LINK_COUNTERS[what]]
            ways = (_LINK_TOTALS[what], each) if up else ()
            return max((sum(filter(None, self._fields(ids))) for ids in ways), default=0)

        return sensors.Links(
            "NVLink", len(up), len(states), None, count("recoveries"), count("corrected")
        )

    def fabric(self) -> sensors.Fabric:
        info = optional(self._filled, "GpuFabricInfoV", "c_nvmlGpuFabricInfo_v2_t")
        info = info or self._filled("GpuFabricInfo", "c_nvmlGpuFabricInfo_t")
        state = info.state & 0xFF  # one byte in C, but wider in some releases of pynvml
        if not state or info.status == pynvml.NVML_ERROR_NOT_SUPPORTED:
            raise Unavailable("the GPU is not part of a fabric")
        if state < pynvml.NVML_GPU_FABRIC_STATE_COMPLETED:
            return sensors.Fabric("not started" if state == 1 else "still starting")
        return (
            sensors.Fabric("failed", f"NVML status {info.status}")
            if info.status
            else sensors.Fabric("ready")
        )

    def modes(self) -> sensors.Modes:
        mode, persistent = self._compute_mode(), self._maybe("PersistenceMode")
        now, after_reset = self._maybe("MigMode") or (0, 0)
        return sensors.Modes(
            "prohibited"
            if mode == pynvml.NVML_COMPUTEMODE_PROHIBITED
            else "exclusive"
            if mode
            else "shared",
            None if persistent is None else bool(persistent),
            bool(now),
            now != after_reset,
        )

    def inforom_is_valid(self) -> bool:
        try:
            nvml.call("nvmlDeviceValidateInforom", self._telemetry.board)
        except Refused as refused:
            if refused.error.code == pynvml.NVML_ERROR_CORRUPTED_INFOROM:
                return False
            raise
        return True

    def events(self) -> list[sensors.Event]:
        if not self._address:
            raise Unavailable("the GPU has no PCI address to find in the kernel log")
        slot = pci.slot_of(self._address)
        return [
            event for event in events.logged() if not event.pci or pci.slot_of(event.pci) == slot
        ]
