"""Finds `PREFLIGHT_` variables that seem to be misspelt, since they would be silently ignored."""

from __future__ import annotations

import os
from collections.abc import Iterator

from preflight.core import values
from preflight.core.options import ROWS

PREFIX = "PREFLIGHT_"
# The options of single commands, and the variables that preflight sets for other programs.
_OTHER_NAMES = """
all_reduce bundle command count debug fanout format join_timeout launch_options log_file max_age
min_bandwidth nnodes node_name node_rank nodes only_changes own_report quiet rendezvous report
round_timeout slurm verbose since command_timeout keep match output repeat serial torch
max_drains resume
reservation run_dir script_device script_pci script_uuid
"""
KNOWN = frozenset(name.upper() for name in (*ROWS, *_OTHER_NAMES.split()))
_SIMILAR = 0.76  # a name that is less similar is probably another program's


def misspelt() -> Iterator[str]:
    """Yield one line for each."""
    for variable in sorted(name for name in os.environ if name.upper().startswith(PREFIX)):
        name = variable[len(PREFIX) :]
        if name in KNOWN and variable.startswith(PREFIX):
            continue
        alike = [known for known in KNOWN if known[0] == name[:1].upper()]
        if close := values.nearest(name.upper(), alike, _SIMILAR):
            yield f"{variable} is not a variable of preflight; did you mean {PREFIX}{close}?"
