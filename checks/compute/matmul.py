"""Check that every matrix unit multiplies integers exactly, with every bit of its inputs in use."""

from __future__ import annotations

import math
from collections.abc import Iterator

from preflight.backends.base.gemm import DIGITS, Format
from preflight.backends.base.protocol import Device
from preflight.checks.support import tiles, units
from preflight.checks.support.tiles import Case
from preflight.core.finding import Finding
from preflight.core.options import Options

_DEPTH = 256
_FORMATS: tuple[Format, ...] = ("fp16", "bf16", "tf32", "int8")


def _cases(widest: int, largest_sum: int) -> Iterator[Case]:
    if (narrow := largest_sum // _DEPTH // widest) >= widest:
        yield Case(widest, widest)
        return
    if narrow:
        yield from (Case(widest, narrow), Case(narrow, widest))
    else:
        yield Case(even := math.isqrt(largest_sum // _DEPTH), even)
    other = min(largest_sum // widest, widest)
    yield from dict.fromkeys([Case(widest, other, True), Case(other, widest, True)])


def run(device: Device, options: Options) -> Finding:
    works = {
        str(form): [
            tiles.work(device.units, form, options.seed, _DEPTH, case)
            for case in _cases(2 ** DIGITS[form] - 1, device.units.largest_sum(form))
        ]
        for form in _FORMATS
    }
    return units.judge(device.units, works, options)
