"""Reads the kernel's small text files, any of which a container may hide."""

from __future__ import annotations


def read(path: str) -> str:
    """Return a file's text, or an empty string if it cannot be read."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""


def fields(path: str, separator: str | None = ":") -> dict[str, str]:
    """Parse a file of `key: value` lines. If a key is repeated, the first value is used."""
    pairs = (line.split(separator, 1) for line in reversed(read(path).splitlines()))
    return {pair[0].strip(): pair[1].strip() for pair in pairs if len(pair) == 2}
