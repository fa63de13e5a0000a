"""Patterns of hosts, such as `gpu[01-64]`."""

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


def refuse_too_many(pattern: str, option: str = "--nodes") -> None:
    """Count every host that the pattern mentions, even one that it then takes away."""
    terms = (re.findall(r"\[(.*?)\]", term, re.DOTALL) for term in _TERM.findall(pattern))
    if not sum(math.prod(map(_size, brackets)) for brackets in terms) <= MAX_HOSTS:
        raise values.usage_error(option, pattern, f"the limit is {MAX_HOSTS:,} hosts")


def _numbers(ranges: str) -> list[str]:
    pairs = _RANGE.findall(ranges)
    return [f"{n:0{len(a)}}" for a, b in pairs for n in range(int(a), int(b or a) + 1)]


def expand(option: str, pattern: str) -> list[str]:
    """List the hosts of a pattern in Slurm's notation, in its order.

    This needs neither scontrol nor ClusterShell, which a job's container often lacks.
    """
    refuse_too_many(pattern, option)
    terms, names = _TERM.findall(pattern), list[str]()
    separators = _TERM.sub("", pattern).replace(",", "").strip()
    is_valid = not separators and all(map(_PLAIN_TERM.fullmatch, terms))
    for term in terms if is_valid else ():
        parts = re.split(r"\[(.*?)\]", term)
        choices = (_numbers(part) if index % 2 else [part] for index, part in enumerate(parts))
        names += map("".join, itertools.product(*choices))
    if not names or len(set(names)) < len(names):
        raise values.usage_error(option, pattern, "name each host once, as in gpu[01-64],login1")
    return names
