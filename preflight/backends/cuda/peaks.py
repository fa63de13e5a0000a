"""A GPU's theoretical GEMM rate, from its SM count, its clock and its compute capability.

The figures are from NVIDIA's cuda-samples and cudnn-frontend, and from OpenXLA's xprof.
"""

from __future__ import annotations

import re

from preflight.backends.base.gemm import Format, Peak
from preflight.core.errors import Unavailable

# Dense operations of one SM in one cycle: (fp32, tf32, 16 bits with sums in fp32). A fused
# multiply-add counts as two.
_PER_CYCLE = {
    **dict.fromkeys((50, 52, 61), (256, 0, 0)),
    60: (128, 0, 0),
    **dict.fromkeys((70, 75), (128, 0, 1024)),
    80: (128, 1024, 2048),
    **dict.fromkeys((86, 89, 120), (256, 512, 1024)),
    90: (256, 2048, 4096),
    **dict.fromkeys((100, 103), (256, 4096, 8192)),
}
_COLUMNS: dict[Format, int] = {"fp32": 0, "tf32": 1, "fp16": 2, "bf16": 2}
# On these chips, some cards' tensor cores run at half the rate. Only the card's name tells which.
_MAY_BE_HALVED = (75, 86, 89, 120)
_HALVED = re.compile(r"GeForce|\bL[24]0\b")
_QUARTERED = re.compile(r"\bH20\b")
# Cards with no tensor cores, mining cards, and an unnamed sample. Their real peak is far lower.
_CUT_DOWN = re.compile(r"GTX 16|\bMX\d|\bT(\d{3}|[12]\d00)\b|\bCMP\b|\bP10\d-|Graphics Device")


def peak(name: str, chip: int, sms: int, form: Format, mhz: float) -> Peak:
    if chip not in _PER_CYCLE or _CUT_DOWN.search(name):
        raise Unavailable(f"preflight knows no peak for {name} (compute capability {chip / 10})")
    full = _PER_CYCLE[chip][_COLUMNS[form]] * sms * mhz / 1000
    if form == "fp32":
        return Peak(full, full)
    if _QUARTERED.search(name):
        return Peak(full / 4, full / 4)
    if chip not in _MAY_BE_HALVED:
        return Peak(full, full)
    return Peak(full / 2 if _HALVED.search(name) else full, full / 2)
