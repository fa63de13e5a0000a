"""An NPU's state, from DCMI."""

from __future__ import annotations

from typing import Any, Literal

from preflight.backends import sensors
from preflight.backends.ascend import dcmi
from preflight.backends.ascend._ffi import ffi
from preflight.backends.sensors import optional
from preflight.errors import Unavailable

_LEVELS: dict[int, Literal["normal", "minor", "major", "critical", "absent"]] = {
    0: "normal",
    1: "minor",
    2: "major",
    3: "critical",
    0xFFFFFFFF: "absent",
}
_MOST_CODES = 128
_CODES_NAMED = 8
_TEXT_BYTES = 512
# The other answers mean that the port is fine, or that nobody has set it up.
_PORT_FAULTS = {
    1: "its socket failed",
    2: "its gateway does not answer",
    3: "its gateway is unreachable",
    4: "its probes expire on the way",
    5: "it has a fault",
}
_VALID_CELSIUS = range(-50, 200)  # a sensor that fails gives 0x7FFD and the like


class AscendSensors(sensors.Sensors):
    def __init__(self, telemetry: dcmi.Telemetry) -> None:
        self._read = telemetry.read
        self._telemetry = telemetry

    def _alarm(self, code: int) -> str:
        words = ffi.new("unsigned char[]", _TEXT_BYTES + 1)
        optional(
            dcmi.call,
            "dcmi_get_device_errorcode_string",
            *self._telemetry.place,
            code,
            words,
            _TEXT_BYTES,
        )
        return f"{code:08X} {ffi.string(words).decode(errors='replace')}".strip()

    def _alarms(self) -> tuple[str, ...]:
        count, codes = ffi.new("int *"), ffi.new("unsigned int[]", _MOST_CODES)
        dcmi.call("dcmi_get_device_errorcode_v2", *self._telemetry.place, count, codes, _MOST_CODES)
        return tuple(self._alarm(codes[i]) for i in range(min(count[0], _CODES_NAMED)))

    def health(self) -> sensors.Health:
        if occupied := dcmi.occupied():
            raise Unavailable(str(occupied), occupied.cause, occupied.fix)
        level = self._read("dcmi_get_device_health", "unsigned int")[0]
        if level not in _LEVELS:
            raise Unavailable(f"DCMI does not know the NPU's health (level {level})")
        return sensors.Health(_LEVELS[level], (optional(self._alarms) if level else None) or ())

    def _ecc(self) -> Any:
        def of(memory: str) -> Any:
            kind = ffi.integer_const(f"DCMI_DEVICE_TYPE_{memory}")
            return self._read("dcmi_get_device_ecc_info", "struct dcmi_ecc_info", kind)

        return optional(of, "HBM") or of("DDR")

    def ecc(self) -> sensors.Ecc:
        result = self._ecc()
        info = result[0]
        return sensors.Ecc(
            bool(info.enable_flag),
            info.double_bit_error_cnt,
            info.single_bit_error_cnt,
            info.total_double_bit_error_cnt,
        )

    def repairs(self) -> sensors.Repairs:
        return sensors.Repairs("page", self._ecc()[0].double_bit_isolated_pages_cnt)

    def thermals(self) -> sensors.Thermals:
        celsius = self._read("dcmi_get_device_temperature", "int")[0]
        if celsius not in _VALID_CELSIUS:
            raise Unavailable("the temperature sensor gives no reading")
        power = optional(self._read, "dcmi_get_device_power_info", "int")
        return sensors.Thermals(celsius, more={"milliwatts": 100 * power[0] if power else None})

    def links(self) -> sensors.Links:
        state = self._read("dcmi_get_device_network_health", "int")[0]
        return sensors.Links("RoCE", int(state == 0), 1, _PORT_FAULTS.get(state))
