"""Lists of hosts in Slurm's notation, such as `gpu[01-64],login1`."""

import itertools
import math
import re

from preflight.core import values
from preflight.core.fleet import MAX_HOSTS

_TERM = re.compile(r"(?:\[[^\[\]]*\]|[^,!&^\s\[\]])+")
_PLAIN_TERM = re.compile(r"(?:[\w.-]|\[[0-9]{1,9}(?:[,-][0-9]{1,9})*\]){1,255}", re.ASCII)
_RANGE = re.compile(r"([0-9]+)(?:\s*-\s*([0-9]+))?")


def _size(ranges: str) -> float:
    # As floats, since int() refuses very long numbers.
    return sum(
        abs(float(last or first) - float(first)) + 1 for first, last in _RANGE.findall(ranges)
    )


def _is_within_limit(pattern: str) -> bool:
    """Count every host that the pattern mentions, even one that ClusterShell's `!` removes."""
    terms = (re.findall(r"\[(.*?)\]", term, re.DOTALL) for term in _TERM.findall(pattern))
    return sum(math.prod(map(_size, brackets)) for brackets in terms) <= MAX_HOSTS


def refuse_too_many(pattern: str, option: str) -> None:
    if not _is_within_limit(pattern):
        raise values.usage_error(option, pattern, f"the limit is {MAX_HOSTS:,} hosts")


def _numbers(ranges: str) -> list[str]:
    pairs = _RANGE.findall(ranges)
    return [f"{n:0{len(a)}}" for a, b in pairs for n in range(int(a), int(b or a) + 1)]


def names_in(pattern: str) -> list[str]:
    """List the hosts of a pattern in its order, or none if it is invalid.

    This needs neither scontrol nor ClusterShell, which a job's container often lacks.
    """
    terms = _TERM.findall(pattern)
    operators = _TERM.sub("", pattern).replace(",", "").strip()
    if operators or not all(map(_PLAIN_TERM.fullmatch, terms)) or not _is_within_limit(pattern):
        return []
    names: list[str] = []
    for term in terms:
        parts = re.split(r"\[(.*?)\]", term)
        choices = (_numbers(part) if index % 2 else [part] for index, part in enumerate(parts))
        names += map("".join, itertools.product(*choices))
    return names


def expand(option: str, pattern: str) -> list[str]:
    """List the hosts of an option's value. Raises UsageError if it is invalid."""
    refuse_too_many(pattern, option)
    if not (names := names_in(pattern)):
        raise values.usage_error(option, pattern, "write hosts as in gpu[01-64],login1")
    return names
