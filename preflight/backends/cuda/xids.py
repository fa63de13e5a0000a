"""NVIDIA's Xid events: what each number means, and how the kernel log spells one.

The grave ones are those that DCGM, gpud and Meta's GCM all fail a GPU for. Where those tools
disagree an event is only suspect, as is any number that is not listed.
"""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

Kind = Literal["hardware", "suspect", "application"]


class Xid(NamedTuple):
    kind: Kind
    cause: str
    meaning: str


def _rows(kind: Kind, cause: str, meanings: dict[int, str]) -> dict[int, Xid]:
    return {number: Xid(kind, cause, meaning) for number, meaning in meanings.items()}


XIDS = {
    **_rows(
        "hardware",
        "memory-fault",
        {
            48: "double-bit ECC error",
            64: "a bad row or page could not be retired",
            95: "uncontained ECC error",
            140: "unrecovered ECC error",
        },
    ),
    **_rows("hardware", "link-fault", {74: "NVLink error"}),
    **_rows(
        "hardware",
        "device-lost",
        {
            79: "the GPU fell off the bus",
            119: "the GPU's system processor timed out",
            120: "the GPU's system processor failed",
        },
    ),
    **_rows(
        "suspect",
        "memory-fault",
        {
            58: "unstable memory interface",
            63: "a bad row or page was marked for retirement",
            92: "high rate of single-bit ECC errors",
            94: "contained ECC error",
        },
    ),
    **_rows(
        "suspect",
        "link-fault",
        {
            121: "chip-to-chip link error",
            136: "link training failed",
            **dict.fromkeys((*range(144, 151), 155), "NVLink error"),
        },
    ),
    **_rows(
        "suspect",
        "device-lost",
        {
            46: "the GPU stopped processing",
            61: "the GPU's microcontroller hit a breakpoint",
            62: "the GPU's microcontroller halted",
            110: "security fault",
            143: "the GPU failed to start",
            154: "the driver changed the GPU's recovery action",
            158: "fatal timeout in the GPU",
        },
    ),
    **_rows(
        "application",
        "kernel-fault",
        {
            11: "bad command stream",
            13: "a kernel raised an exception",
            25: "bad command stream",
            31: "a kernel touched an illegal address",
            43: "a process was stopped after its own fault",
            45: "clean-up after an earlier error or a killed process",
            68: "video decoder exception",
            69: "bad graphics command",
            137: "illegal access to a peer's memory",
        },
    ),
    **_rows("application", "hang", {8: "a kernel ran too long", 109: "context switch timed out"}),
}
UNLISTED = Xid("suspect", "driver-error", "see NVIDIA's Xid catalogue")

# `PCI:` and the function are optional, and older drivers print neither.
LINE = re.compile(
    r"NVRM: Xid \((?:PCI:)?(?P<pci>[0-9a-fA-F]{4,8}(?::[0-9a-fA-F]{2}){2})(?:\.\d)?[^)]*\): "
    r"(?P<number>\d{1,4}),? ?(?P<detail>.*)"
)
