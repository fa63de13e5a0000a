"""Lists every option and limit in force, with its meaning and where it came from."""

from __future__ import annotations

from collections.abc import Mapping

from preflight.config import merge
from preflight.core.config_listing import DEFAULT, ConfigListing, Entry
from preflight.core.errors import UsageError
from preflight.core.limits import LIMITS
from preflight.core.options import FILE_ROWS
from preflight.runner import plan


def listing(given: Mapping[str, object], origins: Mapping[str, str]) -> ConfigListing:
    """`origins` has the flag or the variable of each option in `given`."""
    sources = merge.read(given)
    if sources.unread_file:
        raise UsageError(f"{sources.unread_file}: its file system did not respond")
    merged, policy = merge.apply(sources, given)
    plan.options_of(merged, policy)  # it refuses what a run would refuse
    options = []
    for name, row in FILE_ROWS.items():
        in_file = policy.options[name].file if name in policy.options else DEFAULT
        value = merged.get(name, row.default)
        options.append(
            Entry(name, None if value == () else value, row.help, origins.get(name, in_file))
        )
    every = merge.combine(sources)
    files = {name: layer.file for layer in sources.layers for name in layer.limits}
    limits = [
        Entry(name, every.limits.get(name, limit.default), limit.meaning, files.get(name, DEFAULT))
        for name, limit in LIMITS.items()
    ]
    read = list(dict.fromkeys(layer.file for layer in sources.layers))
    return ConfigListing(read, options, limits, every.overrides, list(every.scripts.values()))
