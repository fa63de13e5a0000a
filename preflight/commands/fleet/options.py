"""The options that `fleet` has in addition to those of a run, one row each."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from preflight.commands.cluster.options import SWITCH, AllReduceOptions
from preflight.core import host_patterns, values
from preflight.core.options import ROWS as RUN_ROWS
from preflight.core.options import Kind, Row, parse_rows, rows_of

if TYPE_CHECKING:
    from preflight.core.baseline import Baseline


def _unchanged(flag: str, value: str) -> str:
    return value


def _pattern(flag: str, value: str) -> str:
    host_patterns.refuse_too_many(value, flag)
    return value


def _words(flag: str, value: str) -> list[str]:
    try:
        return shlex.split(value)
    except ValueError as error:
        raise values.usage_error(flag, value, str(error).lower()) from None


_FANOUT = Kind(partial(values.parse_int, lowest=1, highest=4096), "N")


@dataclass(frozen=True)
class FleetOptions(AllReduceOptions):
    """The parsed options of `fleet`."""

    nodes: str = Row(
        Kind(_pattern, "HOSTS"),
        "",
        "Check these hosts, as in 'gpu[01-64]'. preflight reaches them over ssh, unless you pass "
        "--slurm.",
    ).as_field()
    slurm: bool = Row(
        SWITCH,
        False,
        "Reach the hosts with srun instead of ssh. Without --nodes, check every node of the "
        "current job, or of the cluster if there is no job.",
    ).as_field()
    fanout: int = Row(_FANOUT, 64, "Check at most N hosts at the same time.").as_field()
    command: str = Row(
        Kind(_unchanged, "LINE"), "", "Start preflight on each host with this command."
    ).as_field()
    launch_options: list[str] = Row(
        Kind(_words, "OPTIONS"), "", "Pass these extra options to ssh or srun."
    ).as_field()
    max_age: float | None = Row(
        Kind(values.duration, "TIME"), None, "Warn if a report is older than this. Default: 7d."
    ).as_field()
    all_reduce: bool = Row(
        SWITCH,
        False,
        "Also test the network between the hosts, by running `preflight cluster` on them.",
    ).as_field()
    # These two replace the rows of a run. They are paths on the other hosts, which validate them.
    python: str = Row(
        Kind(_unchanged, "PATH"),
        "",
        "Use this Python on each host for the framework checks. It should be the job's own Python.",
    ).as_field()
    lock_dir: str = Row(
        Kind(_unchanged, "DIR"),
        "",
        "Keep the lock files in this folder on each host. Use a folder that the host's "
        "containers share.",
    ).as_field()
    # The hosts do not need this file, since their reports are compared with it here.
    baseline: Baseline | None = RUN_ROWS["baseline"].as_field()
    strict: bool = RUN_ROWS["strict"].as_field()


ROWS = rows_of(FleetOptions)


def parse(given: Mapping[str, object]) -> FleetOptions:
    """Parse the values that have a row here. Other values are ignored."""
    return FleetOptions(**parse_rows(ROWS, given))
