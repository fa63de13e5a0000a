"""The output formats. Each is the function `render(report, style)` in a file of its own.

One whose reader has exit codes of its own also has `exit_code(report)`.
"""

from __future__ import annotations

import importlib
from typing import Any, NamedTuple

FORMATS = (
    *("table", "json", "junit", "markdown", "github"),
    *("prometheus", "nagios", "node-problem-detector"),
)


class Style(NamedTuple):
    colour: bool = False
    verbose: bool = False


PLAIN = Style()


def load(name: str, package: str = __name__) -> Any:
    return importlib.import_module(f"{package}.{name.replace('-', '_')}")
