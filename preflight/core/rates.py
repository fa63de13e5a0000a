"""The metrics that are speeds, and which of them may be compared."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from preflight.core.report import DeviceReport

# The name of a metric that is a speed ends with one of these.
TRANSFER, ARITHMETIC = "gb_per_s", "gflop_per_s"
UNITS = {TRANSFER: "GB/s", ARITHMETIC: "GFLOP/s"}
# Metrics beside a speed: the size of the work, whether the vendor's own library did it, and
# whether other work may have slowed it down.
SIZE, TUNED, SHARED = "size", "tuned", "shared"
MIN_ARITHMETIC_SHARE = 0.9  # of the median of the same model


class Rate(NamedTuple):
    """A speed. It compares only with one of the same name and setting."""

    name: str  # such as `bandwidth memory`
    unit: str
    value: float
    setting: tuple[float | None, ...]
    is_disturbed: bool

    def __str__(self) -> str:
        return f"{self.name}: {figure(self.value)} {self.unit}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10_000 else f"{value:.4g}"


def of(device: DeviceReport) -> Iterator[Rate]:
    is_used = any(check.cause == "device-occupied" for check in device.checks)
    for check in device.checks:
        for metric, value in check.metrics.items():
            for ending, unit in UNITS.items():
                if metric.endswith(ending) and math.isfinite(value):
                    name = f"{check.name} {metric.removesuffix(ending).replace('_', ' ')}".strip()
                    setting = (check.metrics.get(SIZE), check.metrics.get(TUNED))
                    is_disturbed = is_used or bool(check.metrics.get(SHARED))
                    yield Rate(name, unit, value, setting, is_disturbed)
