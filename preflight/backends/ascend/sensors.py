"""An NPU's state, from DCMI."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

from preflight.backends.ascend import dcmi, errors
from preflight.backends.ascend._ffi import ffi
from preflight.backends.ascend.telemetry import Telemetry
from preflight.backends.base import sensors
from preflight.backends.base.sensors import optional
from preflight.core.errors import Unavailable

_LEVELS: Final = ("normal", "minor", "major", "critical")
_NORMAL, _MINOR, _MAJOR, _ABSENT = 0, 1, 2, 0xFFFFFFFF
_MAX_CODES = 128
_CODES_NAMED = 8
_TEXT_BYTES = 512
_VALID_CELSIUS = range(-50, 200)  # a sensor that fails gives 0x7FFD and the like
_HCCS_STATUS, _HDLC_READY = 0, 3
_PING_FAILURES = range(1, 6)  # higher values mean that the ping has not started
_NO_PORT_UP, _NO_LINK_NEEDED = 0, 3  # of an Ascend 950 as a whole
_PORT_ABSENT, _PORT_UP, _PORT_NARROWED = 0, 1, 2


def _text(call: Callable[..., None], query: str, *arguments: object) -> str | None:
    """Run a query whose last arguments are a text buffer and its size."""
    buffer = ffi.new("unsigned char[]", _TEXT_BYTES + 1)
    optional(call, query, *arguments, buffer, _TEXT_BYTES)
    return str(ffi.string(buffer).decode(errors="replace")).strip() or None


def _level_by_codes(level: int, codes: list[int]) -> int:
    """Correct the chip's own level by what Huawei's scheduler does about its codes."""
    if errors.SERIOUS.intersection(codes):
        return max(level, _MAJOR)
    if level == _MINOR and set(codes) == {errors.ROCE_LINK_DOWN}:
        return _NORMAL  # `links` judges that port, which may have no cable by design
    if codes and level == _MAJOR and set(codes) <= errors.SUB_HEALTHY | errors.TOLERATED:
        return _MINOR
    return max(level, _MINOR) if errors.SUB_HEALTHY.intersection(codes) else level


class AscendSensors(sensors.Sensors):
    """The telemetry readings of one NPU."""

    def __init__(self, telemetry: Telemetry) -> None:
        self._read = telemetry.read
        self._telemetry = telemetry

    def firmware(self) -> str | None:
        """Read the firmware version from a component: HBOOT1_A from A2 on, NVE on older chips."""
        parts = (ffi.integer_const(f"DCMI_COMPONENT_TYPE_{part}") for part in ("HBOOT1_A", "NVE"))
        query = "get_device_component_static_version"
        return next(filter(None, (_text(self._telemetry.call, query, p) for p in parts)), None)

    def labels(self) -> sensors.Labels:
        smi_id = dcmi.smi_id(self._telemetry.place)
        label = optional(self._read, "get_device_elabel_info", "struct dcmi_elabel_info")
        board = optional(self._read, "get_device_board_info", "struct dcmi_board_info")
        serial = ffi.string(label.serial_number).decode(errors="replace") if label else ""
        return sensors.Labels(
            serial=serial.strip() or None,
            board=f"{board.board_id:#x}" if board else None,
            driver=_text(dcmi.call, "get_driver_version"),
            smi_id=smi_id,
            is_firmware_slow=True,  # the query enters the chip's secure system
        )

    def _codes(self) -> list[int]:
        count, codes = ffi.new("int *"), ffi.new("unsigned int[]", _MAX_CODES)
        self._telemetry.call("get_device_errorcode_v2", count, codes, _MAX_CODES)
        return list(codes)[: count[0]]

    def _alarm(self, code: int) -> str:
        description = _text(self._telemetry.call, "get_device_errorcode_string", code)
        return f"{code:08X} {description or ''}".strip()

    def health(self) -> sensors.Health:
        if occupied := dcmi.occupied():
            raise Unavailable(str(occupied), occupied.cause, occupied.fix)
        level = self._read("get_device_health", "unsigned int")
        if level == _ABSENT:
            return sensors.Health("absent")
        if level >= len(_LEVELS):
            raise Unavailable(f"DCMI does not know the NPU's health (level {level})")
        codes = optional(self._codes) or []
        codes.sort(key=lambda code: (code not in errors.SERIOUS, code in errors.TOLERATED))
        alarms = tuple(map(self._alarm, codes[:_CODES_NAMED]))
        return sensors.Health(_LEVELS[_level_by_codes(level, codes)], alarms)

    def _ecc(self) -> Any:
        def of(memory: str) -> Any:
            kind = ffi.integer_const(f"DCMI_DEVICE_TYPE_{memory}")
            return self._read("get_device_ecc_info", "struct dcmi_ecc_info", kind)

        return optional(of, "HBM") or of("DDR")

    def ecc(self) -> sensors.Ecc:
        info = self._ecc()
        return sensors.Ecc(
            bool(info.enable_flag),
            info.double_bit_error_cnt,
            info.single_bit_error_cnt,
            info.total_double_bit_error_cnt,
        )

    def repairs(self) -> sensors.Repairs:
        return sensors.Repairs("page", self._ecc().double_bit_isolated_pages_cnt)

    def thermals(self) -> sensors.Thermals:
        celsius = self._read("get_device_temperature", "int")
        if celsius not in _VALID_CELSIUS:
            raise Unavailable("the temperature sensor gives no reading")
        power = optional(self._read, "get_device_power_info", "int")
        return sensors.Thermals(celsius, milliwatts=100 * power if power else None)

    def clocks(self) -> sensors.Clocks:
        """Huawei defines the second value as the rated clock, which the chip can sustain."""
        kinds = (ffi.integer_const(f"DCMI_FREQ_AICORE_{name}") for name in ("CURRENT_", "MAX"))
        now, rated = (self._read("get_device_frequency", "unsigned int", kind) for kind in kinds)
        return sensors.Clocks(now or None, rated or None)

    def _hccs_is_up(self) -> bool | None:
        """Return None if the driver's answer shows neither a fault nor a working link."""
        status = ffi.new("struct dcmi_hccs_statues *")
        size = ffi.new("unsigned int *", ffi.sizeof(status[0]))
        command = ffi.integer_const("DCMI_MAIN_CMD_HCCS")
        self._telemetry.call("get_device_info", command, _HCCS_STATUS, status, size)
        if status.pcs_status:
            return False
        # The driver of CANN 8.1 has no such field. Later ones give 0 if no HCCS port is in use.
        if not status.hdlc_status:
            return None
        return bool(status.hdlc_status & 3 == _HDLC_READY)

    def _unified_bus(self) -> sensors.Links:
        status = self._read("get_ub_port_link_status", "struct dcmi_ub_port_link_status")
        ports = [port for port in status.ub_port_status if port != _PORT_ABSENT]
        if status.ub_link_status == _NO_LINK_NEEDED:
            raise Unavailable("this NPU needs no link to others")
        broken = "none of its ports is up" if status.ub_link_status == _NO_PORT_UP else None
        narrowed = ports.count(_PORT_NARROWED)
        return sensors.Links("UB", ports.count(_PORT_UP), len(ports), broken, narrowed=narrowed)

    def _has_carrier(self, has_port: bool) -> bool | None:
        """Tell whether the RoCE port's link is up. A fault code is the only sign that it is not."""
        codes = optional(self._codes)
        if codes and errors.ROCE_LINK_DOWN in codes:
            return False
        return True if has_port and codes is not None else None

    def links(self) -> sensors.Links:
        if not self._telemetry.place[1:]:  # Ascend 950
            return self._unified_bus()._replace(has_carrier=self._has_carrier(has_port=False))
        is_up = optional(self._hccs_is_up)
        # This is a ping to an address that root sets, so it does not show the port's own state.
        ping = optional(self._read, "get_device_network_health", "int")
        answered = None
        if ping == 0 or ping in _PING_FAILURES:
            answered = ping == 0
        has_carrier = self._has_carrier(has_port=ping is not None)
        if is_up is None and answered is None and has_carrier is None:
            raise Unavailable("DCMI reports no link of this NPU")
        # PCIe cards have no ping, and no HCCS either, whatever they answer about it.
        is_broken = is_up is False and ping is not None
        broken = "the driver reports a fault in it" if is_broken else None
        total = int(is_up is not None)
        links = sensors.Links("HCCS", int(bool(is_up)), total, broken)
        return links._replace(ping_answered=answered, has_carrier=has_carrier)
