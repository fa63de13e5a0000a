"""Reads a device's sensors while it is under load, and judges what they showed."""

from __future__ import annotations

import statistics

from preflight.backends.base.sensors import Sensors, Thermals, optional
from preflight.checks.telemetry import thermal
from preflight.core import limits, text
from preflight.core.finding import Finding, failed, warned


class LoadSensors:
    """The readings of one load. Each counts for the duration of its batch of work."""

    def __init__(self, sensors: Sensors) -> None:
        self._sensors = sensors
        self._readings: list[tuple[Thermals, float]] = []

    def read(self) -> Thermals | None:
        return optional(self._sensors.thermals)

    def add(self, reading: Thermals | None, seconds: float) -> None:
        if reading:
            self._readings.append((reading, seconds))

    def _throttled_seconds(self) -> float:
        return sum(seconds for now, seconds in self._readings if now.forced or now.slowdowns)

    def metrics(self) -> dict[str, float | None]:
        readings = [now for now, _ in self._readings]
        powers = [(now.milliwatts, now.milliwatt_limit) for now in readings]
        shares = [round(100 * used / limit) for used, limit in powers if used and limit]
        clocks = [now.mhz for now in readings if now.mhz]
        return {
            # A power cap is no fault, but a clock far below that of the peers is.
            "clock_mhz": statistics.median(clocks) if len(clocks) >= thermal.READINGS else None,
            "celsius": max(filter(None, (now.celsius for now in readings)), default=None),
            "peak_watts": max((round(used / 1000) for used, _ in powers if used), default=None),
            "peak_power_percent": max(shares, default=None),
            "lowest_mhz": min(clocks, default=None),
            # A device that gives no clock does not say why it slows down either.
            "throttled_seconds": round(self._throttled_seconds(), 1) if clocks else None,
        }

    def alarm(self) -> Finding | None:
        """Return a failure if the latest readings all show the hardware protecting itself."""
        latest = [set(now.forced) for now, _ in self._readings[-thermal.READINGS :]]
        if len(latest) == thermal.READINGS and (forced := set.intersection(*latest)):
            summary = f"a sustained {text.listed(sorted(forced))} under load"
            return failed("hardware-alarm", summary, thermal.FIX_FORCED)
        return None

    def warning(self) -> Finding | None:
        slowed = [(*now.forced, *now.slowdowns) for now, _ in self._readings]
        share = self._throttled_seconds() / (sum(seconds for _, seconds in self._readings) or 1)
        if sum(map(bool, slowed)) < thermal.READINGS or share < limits.MAX_THROTTLED.value:
            return None
        reasons = text.listed(sorted({reason for each in slowed for reason in each}))
        return warned("degraded", f"{reasons} for {share:.0%} of the load", thermal.FIX)
