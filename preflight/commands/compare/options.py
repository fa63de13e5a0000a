"""The options that `compare` has in addition to those of a run, one row each."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from preflight.core import text, values
from preflight.core.options import PATH, PATHS, Kind, Row, parse_rows, rows_of

FOLDER_VARIABLE = "PREFLIGHT_RUN_DIR"


def _timeout(flag: str, value: object) -> float:
    if not (seconds := values.duration(flag, value)):
        raise values.usage_error(flag, value, "give a time above zero")
    return seconds


def _pattern(flag: str, value: object) -> Any:
    """RE2 takes linear time, so no output can make the search hang."""
    import re2

    quietly = re2.Options()
    quietly.log_errors = False
    try:
        return re2.compile(str(value).encode(errors="surrogateescape"), quietly)
    except re2.error as error:
        why = text.clip(os.fsdecode(error.args[0]), 100)
        raise values.usage_error(flag, value, f"RE2 does not accept it: {why}") from None


_COUNT = Kind(partial(values.parse_int, lowest=1, highest=10_000), "N")
_SWITCH = Kind(values.parse_bool, None)


@dataclass(frozen=True)
class CompareOptions:
    """The parsed options of `compare`."""

    repeat: int = Row(_COUNT, 3, "Run the command at least N times on each device.").as_field()
    command_timeout: float = Row(
        Kind(_timeout, "TIME"), "1h", "Kill a run of the command that takes longer than this."
    ).as_field()
    match: Any = Row(
        Kind(_pattern, "REGEX"),
        None,
        "Also compare the parts of the command's output that match this regular expression.",
    ).as_field()
    output: tuple[str, ...] = Row(
        PATHS._replace(metavar="GLOB"),
        (),
        "Also compare the files that match this pattern. The command must write them into "
        f"${FOLDER_VARIABLE}.",
    ).as_field()
    torch: bool = Row(
        _SWITCH, False, "Also compare the output of each PyTorch operator."
    ).as_field()
    keep: str | None = Row(
        PATH._replace(metavar="DIR"),
        None,
        "Keep the output of every run in this folder, which must be new or empty.",
    ).as_field()
    serial: bool = Row(
        _SWITCH,
        False,
        "Run the command on one device at a time, instead of on all devices at once.",
    ).as_field()


ROWS = rows_of(CompareOptions)


def parse(given: Mapping[str, object]) -> CompareOptions:
    """Parse the values that have a row here. Other values are ignored."""
    options = CompareOptions(**parse_rows(ROWS, given))
    for pattern in options.output:
        if os.path.isabs(pattern) or ".." in pattern.split("/"):
            fix = f"make the command write into ${FOLDER_VARIABLE}, and give a name in that folder"
            raise values.usage_error("--output", pattern, fix)
    return options
