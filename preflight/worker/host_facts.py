"""What a bundle says about a vendor's installation, beyond the readings of the run."""

from __future__ import annotations

from typing import Any

from preflight.backends.base.installation import Installation
from preflight.backends.base.sensors import optional
from preflight.host import kernel_log, processes


def of(installation: Installation) -> dict[str, Any]:
    """None of this asks the driver, which may be stuck."""
    functions = optional(installation.functions) or []
    addresses = (function.address for function in functions)  # in the kernel's own PCIe errors
    pattern = "|".join(filter(None, (installation.log_pattern, *addresses)))
    return {
        "device_nodes": installation.device_nodes(),
        "pci": [function._asdict() for function in functions],
        "in_container": processes.in_container(),
        "kernel_log": kernel_log.matching(pattern),
    }
