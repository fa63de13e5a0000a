"""What `preflight config` prints. It is itself a valid configuration file."""

from __future__ import annotations

from preflight.config.toml_text import table_of, value_of
from preflight.core import text
from preflight.core.config_listing import DEFAULT, ConfigListing, Entry
from preflight.core.limits import LIMITS
from preflight.core.policy import Override, Script
from preflight.formats import PLAIN, Style, table
from preflight.formats.layout import paragraph

_INTRODUCTION = (
    "These settings apply. A default is commented out, so that a copy of this file follows the "
    "defaults of later releases. `false` means that an option is not set."
)


def _comment(words: str) -> list[str]:
    return paragraph(words, "# ", "# ")


def _entry(entry: Entry, key: str, value: object) -> list[str]:
    line = f"{key} = {value_of(value)}"
    if entry.source == DEFAULT:
        return [*_comment(entry.meaning), f"#{line}  # default"]
    return [*_comment(entry.meaning), f"{line}  # from {text.escape_ci_commands(entry.source)}"]


def _limit(entry: Entry) -> list[str]:
    value, unit = float(str(entry.value)), LIMITS[entry.name].unit
    shown: object = entry.value
    if unit == "seconds":
        shown = f"{value:.12g}s"
    elif unit == "bytes":
        shown = f"{value:.0f}B" if value % (1 << 20) else f"{value / (1 << 20):.0f}MiB"
    return _entry(entry, f'"{entry.name}"', shown)


def _table(entry: Override | Script) -> list[str]:
    fields = table_of(entry)
    origin = f"From {fields.pop('file')}."
    if isinstance(entry, Override) and entry.expired:
        origin += " It has expired, and no longer applies."
    heading = "[[override]]" if isinstance(entry, Override) else "[[script]]"
    return [*_comment(origin), heading, *(f"{key} = {value_of(v)}" for key, v in fields.items())]


def render(listing: ConfigListing, style: Style = PLAIN) -> str:
    files = f"Read: {', '.join(listing.files) or 'no file'}."
    return table.join(
        [
            [*_comment(_INTRODUCTION), *_comment(files)],
            *(_entry(each, each.name, each.value) for each in listing.options),
            ["[limits]"],
            *map(_limit, listing.limits),
            *map(_table, listing.overrides),
            *map(_table, listing.scripts),
        ]
    )
