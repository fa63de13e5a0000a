"""Reads reports that were gathered some other way."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Iterable, Iterator

from preflight.commands.fleet.host import Host, Unreadable, hosts_in, without_report


def _is_summary(path: str) -> bool:
    """One that an earlier run left among the reports."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return b'\n  "diagnoses": [' in file.read(200)
    return False


def paths_in(given: Iterable[str]) -> list[str]:
    """A folder stands for the JSON files in it. An empty one stays, to be named as unreadable."""
    paths: dict[str, str] = {}
    for path in given:
        names = sorted(os.listdir(path)) if os.path.isdir(path) and os.access(path, os.R_OK) else []
        inside = (os.path.join(path, name) for name in names if name.endswith(".json"))
        for file in [file for file in inside if not _is_summary(file)] or [path]:
            paths.setdefault(os.path.realpath(file), file)
    return list(paths.values())


def _text(path: str) -> str:
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            content = file.read()
    except IsADirectoryError:
        raise Unreadable("it is a folder with no host's .json file") from None
    except OSError as error:
        raise Unreadable(f"it cannot be read: {error.strerror}") from None
    return content.decode(json.detect_encoding(content), "replace")


def hosts(path: str) -> Iterator[Host]:
    try:
        yield from hosts_in(_text(path))
    except Unreadable as reason:
        yield without_report(path, "bad-report", str(reason))


def holds_a_report(path: str) -> bool:
    return any(host.started for host in hosts(path))
