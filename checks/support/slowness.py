"""Finds the likely reasons why a device is slow: its clocks, its power, heat, or a narrow link."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from preflight.backends.base.sensors import Clocks, Pcie, PowerLimit, Sensors, Thermals, optional
from preflight.core import limits, metrics, text

SHARED = "another process may be using the device, or the processes on it cannot be listed"
TOO_SMALL = "the work was too small to reach full speed"
_LOW_MEMORY_CLOCK = 0.8  # of the highest. A GeForce card computes at slightly less than that.


def not_judged(reason: str | None) -> str | None:
    return reason and f"the speed is not judged against a peak, since {reason}"


def why_not_judged(values: Mapping[str, float | None]) -> str | None:
    """Say why rates with these settings say nothing about the device."""
    if values.get(metrics.SHARED):
        return SHARED
    return TOO_SMALL if values.get(metrics.TOO_SMALL) else None


class State(NamedTuple):
    """A device's readings, which should be taken while it works or just after that."""

    clocks: Clocks
    thermals: Thermals | None
    power: PowerLimit | None

    def has_low_clock(self) -> bool:
        now, highest = self.clocks.mhz, self.clocks.max_mhz
        return bool(now and highest and now < limits.MIN_CLOCK_OF_HIGHEST.value * highest)

    def power_percent(self) -> int | None:
        """Return the power limit as a part of the default. A raised limit counts as 100."""
        if not (self.power and self.power.default_milliwatts):
            return None
        return min(round(100 * self.power.milliwatts / self.power.default_milliwatts), 100)

    def _reasons(self) -> Iterator[str]:
        clocks, thermals = self.clocks, self.thermals
        if clocks.is_locked:
            yield "a locked clock (an administrator's clock setting)"
        if self.power and (self.power_percent() or 100) < 100:
            limit, default = (milliwatts / 1000 for milliwatts in self.power)
            yield f"a power cap of {limit:.0f} W, while the default is {default:.0f} W"
        elif clocks.is_at_power_limit and self.has_low_clock():
            yield "its power limit reduces the clock"
        if thermals and (slowdowns := [*thermals.forced, *thermals.slowdowns]):
            heat = "" if thermals.celsius is None else f" at {thermals.celsius} C"
            yield f"{text.listed(slowdowns)}{heat}"
        now, highest = clocks.memory_mhz, clocks.max_memory_mhz
        if now and highest and now < _LOW_MEMORY_CLOCK * highest:
            yield f"a memory clock of {now} MHz, while the maximum is {highest} MHz"

    def reason(self) -> str | None:
        if reasons := list(self._reasons()):
            return "; ".join(reasons)
        if self.has_low_clock():
            return "a locked clock, since the driver reports no other reason for the low clock"
        return None


def read(sensors: Sensors) -> State:
    clocks = optional(sensors.clocks) or Clocks(None, None)
    return State(clocks, optional(sensors.thermals), optional(sensors.power_limit))


def of_link(link: Pcie | None) -> str | None:
    if link and (
        link.width < link.most_width or (link.generation or 0) < (link.most_generation or 0)
    ):
        return f"a narrow PCIe link ({link})"
    return None
