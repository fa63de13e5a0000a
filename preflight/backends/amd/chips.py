"""What preflight knows about each AMD chip, by its name in the compiler, such as gfx942."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from preflight.backends.base.gemm import Format

# For each data-centre chip: its generation of CDNA, and the formats of its matrix units.
# RDNA's matrix units are not used. They are inexact even for small integers, so a healthy GPU would
# fail (measured on RDNA 3.5: ROCm/rocm-systems issue 12056).
_CDNA: dict[str, tuple[int, tuple[Format, ...]]] = {
    "gfx908": (1, ("fp16", "int8")),
    "gfx90a": (2, ("bf16", "fp16", "int8")),
    "gfx942": (3, ("tf32", "bf16", "fp16", "int8")),
    "gfx950": (4, ("bf16", "fp16", "int8")),
}
# The graphics of AMD's desktop and laptop processors. The MI300A is a gfx942.
_INTEGRATED = re.compile(r"gfx(700|801|90[29c]|1013|103[3567]|1103|115.)")


class Chip(NamedTuple):
    """A chip's version. gfx90a is (9, 0, 10)."""

    major: int
    minor: int
    stepping: int

    @classmethod
    def named(cls, target: str) -> Chip:
        """Parse a compiler target, such as `gfx942:sramecc+:xnack-`. Another form gives gfx000."""
        match = re.match(r"gfx(\d+)([0-9a-f])([0-9a-f])\b", target)
        return cls(int(match[1]), int(match[2], 16), int(match[3], 16)) if match else cls(0, 0, 0)

    def __str__(self) -> str:
        return f"gfx{self.major}{self.minor:x}{self.stepping:x}"

    @property
    def cdna(self) -> int:
        """The generation of CDNA, or 0 for any other architecture."""
        return _CDNA.get(str(self), (0, ()))[0]

    @property
    def matrix_formats(self) -> tuple[Format, ...]:
        return _CDNA.get(str(self), (0, ()))[1]

    @property
    def is_integrated_graphics(self) -> bool:
        return bool(_INTEGRATED.fullmatch(str(self)))

    def can_run_code_of(self, other: Chip) -> bool:
        """Tell whether the two chips have the same instruction set, apart from small additions."""
        if self.cdna or other.cdna:
            return self == other
        return self.major == other.major and (self.major != 10 or self.minor == other.minor)
