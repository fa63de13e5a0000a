"""NVIDIA's Xid events: what each number means, and their format in the kernel log.

The kinds follow the immediate action in NVIDIA's Xid catalogue (October 2025). The numbers
above 172 come from the driver's nverror.h. A number that is not listed here only warns.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from preflight.backends.base.sensors import EventKind

FELL_OFF_THE_BUS = 79
RECOVERY_ACTION_CHANGED = 154
_NVLINK5 = range(144, 151)


class Xid(NamedTuple):
    """What an Xid number means, and how serious it is."""

    kind: EventKind
    cause: str
    meaning: str


# The recovery actions that NVML or an Xid 154 can report, as (needs a reset, description). Zero
# means no action.
_RECOVERY_ACTIONS = {
    1: (True, "a reset of the GPU"),
    2: (True, "a reboot"),
    3: (False, "peer traffic to be drained"),
    4: (True, "a drain, then a reset of the GPU"),
    5: (False, "the IMEX domain to be recovered"),
    6: (True, "a reset of the GPU's bus"),
    7: (True, "a reboot of the whole system"),
}

_MEANINGS: dict[tuple[EventKind, str], dict[int, str]] = {
    # The catalogue asks for a reset or a reboot.
    ("hardware", "memory-fault"): {
        48: "double-bit ECC error",
        64: "a bad row or page could not be retired",
        95: "uncontained ECC error",
        140: "unrecovered ECC error",
    },
    ("hardware", "link-fault"): {
        74: "NVLink error",
        136: "link training failed",
        155: "an NVLink went down",
    },
    ("hardware", "device-lost"): {
        46: "the GPU stopped processing",
        62: "the GPU's microcontroller halted",
        FELL_OFF_THE_BUS: "the GPU fell off the bus",
        110: "security fault",
        119: "the GPU's system processor timed out",
        120: "the GPU's system processor failed",
        143: "the GPU failed to start",
        158: "fatal timeout in the GPU",
    },
    ("hardware", "hardware-alarm"): {156: "a faulty unit is waiting for a reset to be retired"},
    # The catalogue asks for a reset here too, but a job can cause it, and gpud only warns.
    ("suspect", "hang"): {109: "context switch timed out"},
    # These concern the hardware, but the catalogue asks for no reset.
    ("suspect", "memory-fault"): {
        58: "unstable memory interface",
        63: "a bad row or page was marked for retirement",
        92: "high rate of single-bit ECC errors",
        94: "contained ECC error",
        160: "a memory channel was marked for retirement",
        161: "a memory channel could not be retired",
        168: "the GPU's memory capacity was reduced",
        171: "uncorrectable DRAM error",
        172: "uncorrectable SRAM error",
        175: "memory subsystem error",
    },
    ("suspect", "link-fault"): {
        121: "chip-to-chip link error",
        **dict.fromkeys(_NVLINK5, "NVLink error"),
        **dict.fromkeys((166, 170), "error on an encrypted NVLink"),
        167: "fatal PCIe timeout",
        173: "the chip-to-chip link failed",
        176: "too many correctable PCIe errors",
    },
    ("suspect", "device-lost"): {
        61: "the GPU's microcontroller hit a breakpoint",
        RECOVERY_ACTION_CHANGED: "the driver changed the GPU's recovery action",
        169: "the GPU's security processor halted",
    },
    ("suspect", "hardware-alarm"): {
        54: "the GPU's power cable is not connected",
        93: "the InfoROM was written too often",
        151: "key rotation failed",
        157: "a faulty unit could not be retired",
        163: "power smoothing was turned off",
    },
    ("suspect", "driver-mismatch"): {78: "the vGPU could not start"},
    # The catalogue asks only for the application to be restarted, or for nothing.
    ("application", "kernel-fault"): {
        **dict.fromkeys((11, 25, 32), "bad command stream"),
        13: "a kernel raised an exception",
        31: "a kernel accessed an illegal address",
        **dict.fromkeys((37, 38), "the driver's firmware reported an error"),
        **dict.fromkeys(
            (39, 40, 41, 70, 71, 72, 75, 76, 77, 85, *range(126, 136)), "copy engine exception"
        ),
        43: "a process was stopped after its own fault",
        44: "fault during a context switch",
        **dict.fromkeys((45, 174), "clean-up after an earlier error or a killed process"),
        **dict.fromkeys(
            (60, 68, 82, 83, 84, 86, 88, 89, *range(96, 106), 139), "video or image engine error"
        ),
        **dict.fromkeys((66, 67), "illegal access by the driver"),
        69: "bad graphics command",
        80: "corrupted data was sent to the GPU",
        137: "illegal access to a peer's memory",
        141: "CUDA fast path error",
        **dict.fromkeys((152, 153), "deep learning accelerator error"),
        159: "illegal access to the host's memory",
    },
    ("application", "hang"): {8: "a kernel ran too long"},
    ("information", "driver-error"): {
        **dict.fromkeys((106, 107), "test message"),
        162: "power smoothing was turned on again",
        **dict.fromkeys((164, 165), "the power smoothing circuit is wearing out"),
    },
}
XIDS = {
    number: Xid(kind, cause, meaning)
    for (kind, cause), meanings in _MEANINGS.items()
    for number, meaning in meanings.items()
}
UNLISTED = Xid("suspect", "driver-error", "see NVIDIA's Xid catalogue")
ALL_CLEAR = Xid("information", "driver-error", "the GPU needs no recovery any more")

# `PCI:` and the function are optional, and older drivers print neither.
LINE = re.compile(
    r"NVRM: Xid \((?:PCI:)?(?P<pci>[0-9a-fA-F]{4,8}(?::[0-9a-fA-F]{2}){2})(?:\.\d)?"
    r"(?: GPU-I:(?P<instance>\d{1,4}))?[^)]*\): (?P<number>\d{1,4}),? ?(?P<detail>.*)"
)
_NEW_ACTION = re.compile(r"\) ?to ?0x([0-9a-f]{1,8}) ?\(")
_SEVERITY = re.compile(r"(Non-?)?[Ff]atal")


def recovery_action(value: int) -> tuple[bool, str]:
    """Return whether a recovery action needs a reset, and its description."""
    return _RECOVERY_ACTIONS.get(value, (False, f"recovery action {value}"))


def classify(number: int, detail: str) -> Xid:
    """Look an event up. For some numbers the rest of the line says how serious it is."""
    known = XIDS.get(number, UNLISTED)
    if number in _NVLINK5 and (severity := _SEVERITY.search(detail)):
        # If a non-fatal error leaves damage, the driver sets a recovery action for it.
        return known._replace(kind="information" if severity[1] else "hardware")
    if number == RECOVERY_ACTION_CHANGED and (change := _NEW_ACTION.search(detail)):
        if not (value := int(change[1], 16)):
            return ALL_CLEAR
        needs_reset, request = recovery_action(value)
        kind: EventKind = "hardware" if needs_reset else "suspect"
        return Xid(kind, known.cause, f"the driver asks for {request}")
    return known
