"""A GPU's state, from NVML and the kernel log."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import pynvml

from preflight.backends.base import sensors
from preflight.backends.base.codes import Refused
from preflight.backends.base.sensors import if_readable, optional
from preflight.backends.cuda import events, nvlink, nvml, xids
from preflight.backends.cuda.telemetry import Telemetry
from preflight.core.errors import Unavailable
from preflight.core.values import slot_of
from preflight.host import pci

# Bits of the reasons for a low clock. A power cap and an administrator's clocks are no fault.
_IDLE, _CLOCK_SETTING, _POWER_CAP, _SOFTWARE_THERMAL = 0x01, 0x02, 0x04, 0x20
_FORCED_SLOWDOWNS = {0x40: "thermal slowdown by the hardware", 0x80: "power brake"}
_SLOWDOWNS = {0x08: "hardware slowdown", _SOFTWARE_THERMAL: "thermal slowdown by the driver"}
_PLAUSIBLE_LIMITS = range(50, 150)  # degrees; some drivers give a margin where a limit belongs
_COOL_MARGIN = 30
# Draining and resetting a GPU takes minutes, so a more recent event cannot have been cleared.
# This holds even if the driver asks for no recovery, because some events set no recovery action.
_RESET_SECONDS = 300
# One broken sensor can give an unknown error too, so a crash needs several such errors.
_MIN_UNKNOWN_ERRORS = 2
_LAST_WORKING_STATE = 2  # P0 to P2. In a higher performance state, the PCIe link saves power.


class Gpu(Protocol):
    """What the sensors need from the CUDA driver."""

    name: str
    is_open: bool

    def chip(self) -> int: ...

    def unreachable_peers(self) -> list[str]: ...

    def compute_mode(self) -> int: ...

    def is_integrated(self) -> bool: ...


class NvidiaSensors(sensors.Sensors):
    """The telemetry readings of one NVIDIA GPU."""

    def __init__(self, telemetry: Telemetry, address: str | None, gpu: Gpu) -> None:
        self._telemetry = telemetry
        self.pci_address = address
        self._gpu = gpu

    def _get(self, name: str, *arguments: object) -> Any:
        return nvml.call(f"nvmlDeviceGet{name}", self._telemetry.board, *arguments)

    def _maybe(self, name: str, *arguments: object) -> Any:
        return optional(self._get, name, *arguments)

    def _newest(self, names: tuple[str, ...], *arguments: object) -> Any:
        functions = tuple(f"nvmlDeviceGet{name}" for name in names)
        return nvml.first(functions, self._telemetry.board, *arguments)

    def _struct(self, name: str, empty: Any) -> Any:
        """Have the driver fill a struct. Return None if it does not support the query."""
        return optional(nvml.fill, f"nvmlDeviceGet{name}", self._telemetry.board, empty)

    def labels(self) -> sensors.Labels:
        serial, board, firmware, index = (
            if_readable(self._get, name)
            for name in ("Serial", "BoardPartNumber", "VbiosVersion", "Index")
        )
        driver = None if nvml.start() else if_readable(nvml.call, "nvmlSystemGetDriverVersion")
        smi_id = None if index is None else f"GPU {index} in nvidia-smi"
        return sensors.Labels(serial or None, board or None, firmware or None, driver, smi_id)

    def _celsius(self) -> int:
        return int(self._newest(("TemperatureV", "Temperature"), pynvml.NVML_TEMPERATURE_GPU))

    def _unknown_errors(self) -> list[str]:
        """Return the unknown errors of basic readings, which nvidia-smi shows as ERR!.

        A crashed GPU gives them, while the driver still reports its address and its memory.
        """
        found = []
        reads: list[Callable[[], object]] = [
            *(partial(self._get, name) for name in ("Name", "PowerUsage", "EccMode", "MigMode")),
            self._celsius,
        ]
        for read in reads:
            try:
                read()
            except Refused as refused:
                if refused.error.code == pynvml.NVML_ERROR_UNKNOWN:
                    found.append(str(refused))
            except Unavailable:  # this call has crashed before
                continue
        return found

    def health(self) -> sensors.Health:
        try:
            self._get("PciInfo")  # the simplest query that fails on a lost GPU
            self._get("FieldValues", [nvml.RECOVERY_ACTION])
        except Refused as refused:
            if refused.error.code == pynvml.NVML_ERROR_UNKNOWN:
                return sensors.Health("unknown", (str(refused),))
            if refused.error.call != "nvmlDeviceGetFieldValues":
                raise
        value = nvml.recovery_action(self._telemetry.board)
        needs_reset, request = xids.recovery_action(value) if value else (False, "")
        if not needs_reset and len(unknown := self._unknown_errors()) >= _MIN_UNKNOWN_ERRORS:
            return sensors.Health("unknown", tuple(unknown))
        if not value:
            return sensors.Health("normal")
        alarms = (f"the driver asks for {request}",)
        return sensors.Health("needs-reset" if needs_reset else "minor", alarms)

    def ecc(self) -> sensors.Ecc:
        if not self._get("EccMode")[0]:
            return sensors.Ecc(enabled=False)
        uncorrected = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
        corrected = pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED
        empty = nvml.versioned(nvml.EccSramErrorStatus_v1, 1)
        sram = self._struct("SramEccErrorStatus", empty)
        return sensors.Ecc(
            True,
            self._get("TotalEccErrors", uncorrected, pynvml.NVML_VOLATILE_ECC),
            self._maybe("TotalEccErrors", corrected, pynvml.NVML_VOLATILE_ECC),
            self._maybe("TotalEccErrors", uncorrected, pynvml.NVML_AGGREGATE_ECC),
            bool(sram and sram.bThresholdExceeded),
        )

    def _retirements(self) -> sensors.Repairs:
        if rows := self._maybe("RemappedRows"):  # from Ampere on, but not under MIG
            _, uncorrectable, pending, failed = rows
            return sensors.Repairs("row", uncorrectable, ("row",) if pending else (), bool(failed))
        pending = self._get("RetiredPagesPendingStatus")
        retired = sum(len(self._maybe("RetiredPages", cause) or ()) for cause in (0, 1))
        return sensors.Repairs("page", retired, ("page",) if pending else ())

    def repairs(self) -> sensors.Repairs:
        status = self._struct("RepairStatus", nvml.versioned(nvml.RepairStatus_v1, 1))
        flag = self._struct("UnrepairableMemoryFlag_v1", nvml.UnrepairableMemoryStatus_v1())
        if status is None and flag is None:
            return self._retirements()
        repairs = optional(self._retirements) or sensors.Repairs("row", None)
        pending = list(repairs.pending)
        if status and status.bChannelRepairPending:
            pending.append("memory channel")
        if status and status.bTpcRepairPending:
            pending.append("pair of SMs (TPC)")
        failed = repairs.failed or bool(flag and flag.bUnrepairableMemory)
        return repairs._replace(pending=tuple(pending), failed=failed)

    def _temperature_limit(self, celsius: int | None) -> int | None:
        """Return the slowdown temperature. Ada and later report only the margin to it."""
        empty = nvml.versioned(nvml.MarginTemperature_v1, 1)
        margin = self._struct("MarginTemperature", empty)
        limits = [self._maybe("TemperatureThreshold", pynvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN)]
        if margin is not None and celsius is not None:
            limits.append(celsius + margin.marginTemperature)
        return min((limit for limit in limits if limit in _PLAUSIBLE_LIMITS), default=None)

    def _clock_reasons(self) -> int | None:
        return optional(self._newest, ("CurrentClocksEventReasons", "CurrentClocksThrottleReasons"))

    def thermals(self) -> sensors.Thermals:
        reasons = self._clock_reasons()
        celsius = self._celsius() if reasons is None else optional(self._celsius)
        limit, reasons = self._temperature_limit(celsius), reasons or 0
        if reasons & _IDLE and celsius and limit and limit - celsius > _COOL_MARGIN:
            reasons &= ~_SOFTWARE_THERMAL  # this does not slow down a GPU that is idle and cool
        more = {
            "sm_mhz": (mhz := self._maybe("ClockInfo", pynvml.NVML_CLOCK_SM)),
            "memory_mhz": self._maybe("ClockInfo", pynvml.NVML_CLOCK_MEM),
            "busy_percent": getattr(self._maybe("UtilizationRates"), "gpu", None),
        }
        forced, others = (
            tuple(name for bit, name in names.items() if reasons & bit)
            for names in (_FORCED_SLOWDOWNS, _SLOWDOWNS)
        )
        power = (self._maybe("PowerUsage"), self._maybe("EnforcedPowerLimit"))
        return sensors.Thermals(celsius, limit, forced, others, *power, mhz, more)

    def clocks(self) -> sensors.Clocks:
        reasons = self._clock_reasons() or 0
        mhz, max_mhz, memory_mhz, max_memory_mhz = (
            self._maybe(query, clock) or None
            for clock in (pynvml.NVML_CLOCK_SM, pynvml.NVML_CLOCK_MEM)
            for query in ("ClockInfo", "MaxClockInfo")
        )
        is_locked, is_capped = bool(reasons & _CLOCK_SETTING), bool(reasons & _POWER_CAP)
        return sensors.Clocks(mhz, max_mhz, memory_mhz, max_memory_mhz, is_locked, is_capped)

    def power_limit(self) -> sensors.PowerLimit:
        names = ("EnforcedPowerLimit", "PowerManagementDefaultLimit")
        return sensors.PowerLimit(*map(self._get, names))

    def _is_working(self) -> bool:
        state = self._maybe("PerformanceState")
        return self._gpu.is_open if state is None else bool(state <= _LAST_WORKING_STATE)

    def pcie(self) -> sensors.Pcie:
        was_working = self._is_working()
        width, most = self._get("CurrPcieLinkWidth"), self._get("MaxPcieLinkWidth")
        if not (width and most) or self._gpu.is_integrated():  # an integrated GPU has dummy values
            raise Unavailable("the GPU's data does not travel over PCIe")
        slot = pci.slot_width(self.pci_address or "")
        generation = self._maybe("CurrPcieLinkGeneration")
        most_generation = self._maybe("MaxPcieLinkGeneration")
        replays = self._maybe("PcieReplayCounter")
        is_at_full_power = bool(generation and generation == most_generation)
        is_at_full_power = is_at_full_power or (was_working and self._is_working())
        return sensors.Pcie(
            width,
            most_width=min(most, slot or most),
            slot_known=slot is not None,
            active=self._gpu.is_open or is_at_full_power,
            generation=generation,
            most_generation=most_generation,
            replays=replays,
            new_replays=self.growth.of("replays", replays) or 0,
            watched_seconds=round(self.growth.seconds(), 1),
            is_at_full_power=is_at_full_power,
        )

    def links(self) -> sensors.Links:
        links = nvlink.links(self._telemetry.board, self._gpu.name, self.growth)
        if links.up and nvlink.links_to_switch(self._telemetry.board):
            peers = if_readable(self._gpu.unreachable_peers) or []
            return links._replace(lacks_peer_access=any(map(nvlink.is_on_switch, peers)))
        return links

    def switch_gb_per_s(self) -> float:
        return nvlink.switch_gb_per_s(self._telemetry.board, self._gpu.chip())

    def fabric(self) -> sensors.Fabric:
        return nvlink.fabric(self._telemetry.board)

    def _is_unlicensed(self) -> bool:
        licences = self._maybe("GridLicensableFeatures")
        if not (licences and licences.isGridLicenseSupported):
            return False
        features = licences.gridLicensableFeatures[: licences.licensableFeaturesCount]
        return bool(features) and not any(feature.featureState for feature in features)

    def modes(self) -> sensors.Modes:
        mode, persistent = self._gpu.compute_mode(), self._maybe("PersistenceMode")
        now, after_reset = self._maybe("MigMode") or (0, 0)
        is_prohibited = mode == pynvml.NVML_COMPUTEMODE_PROHIBITED
        is_virtual = self._maybe("VirtualizationMode") == pynvml.NVML_GPU_VIRTUALIZATION_MODE_VGPU
        return sensors.Modes(
            "prohibited" if is_prohibited else "exclusive" if mode else "shared",
            None if persistent is None else bool(persistent),
            bool(now),
            now != after_reset,
            is_virtual and self._is_unlicensed(),
            is_virtual,
        )

    def inforom_is_valid(self) -> bool:
        try:
            nvml.call("nvmlDeviceValidateInforom", self._telemetry.board)
        except Refused as refused:
            if refused.error.code == pynvml.NVML_ERROR_CORRUPTED_INFOROM:
                return False
            raise
        return True

    def _has_recovered(self) -> bool:
        """Tell whether the driver asks for no recovery, and the volatile ECC count is zero."""
        action = if_readable(lambda: nvml.fields(self._telemetry.board, [nvml.RECOVERY_ACTION]))
        ecc = if_readable(self.ecc)
        return action == [0] and ecc is not None and ecc.enabled and not ecc.uncorrectable

    def events(self) -> list[sensors.Event]:
        if not self.pci_address:
            raise Unavailable("the GPU has no PCI address to find in the kernel log")
        slot = slot_of(self.pci_address)
        found = [each for each in events.logged() if not each.pci or slot_of(each.pci) == slot]
        if any(event.partition is not None for event in found):
            own = if_readable(self._telemetry.instance_id)
            # A hardware fault needs a reset of the whole GPU, whichever instance it occurred in.
            found = [
                event
                for event in found
                if own is None or event.partition in (None, own) or event.kind == "hardware"
            ]

        def may_be_cleared(event: sensors.Event) -> bool:
            return event.kind == "hardware" and not event.cleared and event.age > _RESET_SECONDS

        if any(map(may_be_cleared, found)) and self._has_recovered():
            cleared = "The driver now asks for no recovery, and counts no uncorrectable error"
            return [
                each._replace(cleared=cleared) if may_be_cleared(each) else each for each in found
            ]
        return found
