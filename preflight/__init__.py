"""A health gate for accelerators. The names in `__all__` are the whole public API."""

from __future__ import annotations

import importlib

# Importing `typing` for this name alone would delay the command's first step.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from preflight.api import Devices, check, compare, reserve
    from preflight.core.report import CheckResult, DeviceReport
    from preflight.logs.api import explain
    from preflight.logs.result import Explanation
    from preflight.results import PreflightError, Report

__version__ = "0.3.0"
__all__ = [
    "CheckResult",
    "DeviceReport",
    "Devices",
    "Explanation",
    "PreflightError",
    "Report",
    "__version__",
    "check",
    "compare",
    "explain",
    "reserve",
]

_HOMES = {
    "check": "api",
    "compare": "api",
    "reserve": "api",
    "Devices": "api",
    "explain": "logs.api",
    "Explanation": "logs.result",
    "CheckResult": "core.report",
    "DeviceReport": "core.report",
    "PreflightError": "results",
    "Report": "results",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
