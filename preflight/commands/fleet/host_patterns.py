"""Refuses a pattern of hosts that is too large, before anything expands it."""

import math
import re

from preflight.core import values
from preflight.core.fleet import MAX_HOSTS

_TERM = re.compile(r"(?:\[[^\[\]]*\]|[^,!&^\s\[\]])+")
_RANGE = re.compile(r"([0-9]+)(?:\s*-\s*([0-9]+))?")


def _size(ranges: str) -> float:
    # As floats, since int() refuses very long numbers.
    return sum(
        abs(float(last or first) - float(first)) + 1 for first, last in _RANGE.findall(ranges)
    )


def refuse_too_many(pattern: str) -> None:
    """Count every host that the pattern mentions, even one that it then takes away."""
    terms = (re.findall(r"\[(.*?)\]", term, re.DOTALL) for term in _TERM.findall(pattern))
    if not sum(math.prod(map(_size, brackets)) for brackets in terms) <= MAX_HOSTS:
        raise values.usage_error("--nodes", pattern, f"the limit is {MAX_HOSTS:,} hosts")
