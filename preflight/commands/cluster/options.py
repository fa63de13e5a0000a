"""The options that `cluster` has in addition to those of a run, one row each."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from preflight.core import host_patterns, values
from preflight.core.options import Kind, Row, parse_rows, rows_of

MAX_HOSTS = 4096
_ADDRESS = re.compile(r"(\w[\w.-]{0,252}|\[[0-9A-Fa-f:.]{2,45}\])(?::([0-9]{1,5}))?", re.ASCII)
_NAME = re.compile(r"\w[\w.-]{0,252}", re.ASCII)


class Address(NamedTuple):
    """Where the hosts reach rank 0."""

    host: str
    port: int = 0  # 0 means the default port

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


def _address(flag: str, value: str) -> Address | None:
    if not value:
        return None
    match = _ADDRESS.fullmatch(value.strip())
    if not match or not 0 < int(match[2] or 1) < 65536:
        raise values.usage_error(flag, value, "write HOST or HOST:PORT, as in gpu01:29600")
    return Address(match[1].strip("[]"), int(match[2] or 0))


def _seconds(flag: str, value: str) -> float:
    if (seconds := values.duration(flag, value)) < 1:
        raise values.usage_error(flag, value, "give at least 1s")
    return seconds


def _host_name(flag: str, value: str) -> str:
    if not _NAME.fullmatch(value):
        raise values.usage_error(flag, value, "give a host's name")
    return value


def _hosts(flag: str, value: str) -> list[str]:
    if not value:
        return []
    names = host_patterns.expand(flag, value)
    if len(names) > MAX_HOSTS:
        raise values.usage_error(flag, value, f"the limit is {MAX_HOSTS:,} hosts")
    if len(set(names)) < len(names):
        raise values.usage_error(flag, value, "name each host once, as in gpu[01-64],login1")
    return names


_TIME = Kind(_seconds, "TIME")
_COUNT = Kind(partial(values.parse_int, lowest=1, highest=MAX_HOSTS), "N")
_RANK = Kind(partial(values.parse_int, lowest=0, highest=MAX_HOSTS - 1), "R")
SWITCH = Kind(values.parse_bool, None)


@dataclass(frozen=True)
class AllReduceOptions:
    """The options that `cluster` and `fleet --all-reduce` share."""

    rendezvous: Address | None = Row(
        Kind(_address, "HOST:PORT"),
        None,
        "The hosts connect to rank 0 at this address. By default, it comes from the launcher or "
        "from --nodes.",
    ).as_field()
    min_bandwidth: float | None = Row(
        Kind(values.gb_per_s, "GB/S"),
        None,
        "Fail if the bus bandwidth of the all-reduce is below this rate.",
    ).as_field()
    join_timeout: float = Row(_TIME, "5m", "Wait this long for all hosts to join.").as_field()
    round_timeout: float | None = Row(
        _TIME, None, "Allow this much time for each all-reduce. Default: 2m, or 160s with HCCL."
    ).as_field()


@dataclass(frozen=True)
class ClusterOptions(AllReduceOptions):
    """The parsed options of `cluster`."""

    nnodes: int | None = Row(
        _COUNT,
        None,
        "Expect this number of hosts. By default, it comes from the launcher or from --nodes.",
    ).as_field()
    node_rank: int | None = Row(
        _RANK, None, "Give this host this rank. Ranks start at 0."
    ).as_field()
    nodes: list[str] = Row(
        Kind(_hosts, "HOSTS"), "", "Name all hosts in the order of their ranks, as in 'gpu[01-64]'."
    ).as_field()
    node_name: str | None = Row(
        Kind(_host_name, "NAME"), None, "Use this name for this host in reports."
    ).as_field()
    own_report: bool = Row(
        SWITCH,
        False,
        "Make each host print its own JSON report. `fleet --all-reduce` uses this option.",
    ).as_field()


ALL_REDUCE_ROWS = rows_of(AllReduceOptions)
ROWS = rows_of(ClusterOptions)


def parse(given: Mapping[str, object]) -> ClusterOptions:
    """Parse the values that have a row here. Other values are ignored."""
    return ClusterOptions(**parse_rows(ROWS, given))
