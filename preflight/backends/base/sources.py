"""Inlines C includes, for compilers that take the source as one string."""

from __future__ import annotations

import re
from pathlib import Path

_INCLUDE = re.compile(r'(?m)^#(?:include "(.+)"|pragma once)')


def flattened(path: Path, seen: set[Path] | None = None) -> str:
    """Return a file's text with its includes inlined. Each file is included only once."""
    seen = set() if seen is None else seen
    if path.resolve() in seen:
        return ""
    seen.add(path.resolve())
    return _INCLUDE.sub(
        lambda line: flattened(path.parent / line[1], seen) if line[1] else "", path.read_text()
    )
