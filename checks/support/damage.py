"""Bad words, as a finding."""

from __future__ import annotations

from typing import Any

from preflight import text
from preflight.backends.damage import Damage
from preflight.finding import Finding, failed

_SHOWN = 4


def finding(cause: str, what: str, damage: Damage, **more: Any) -> Finding:
    offsets = [8 * index for index, _ in damage.firsts]
    shown = ", ".join(f"{offset:#x}" for offset in offsets[:_SHOWN])
    summary = (
        f"{what}: {text.counted(damage.words, 'bad read')} of 8 bytes, first at offset "
        f"{shown or 'unknown'}; bad bits {damage.bits:#018x}"
    )
    # The mask is text, since many readers of JSON round a number of 64 bits.
    data = {"bad_reads": damage.words, "offsets": offsets, "bad_bits": f"{damage.bits:#018x}"}
    return failed(cause, summary, data={**data, **more}, signature=f"{what} {damage}")
