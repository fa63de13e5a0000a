"""The output formats. Each is the function `render(report, style)` in a file of its own."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import NamedTuple

from preflight.model import Report

FORMATS = ("table", "json")


class Style(NamedTuple):
    colour: bool = False
    verbose: bool = False


PLAIN = Style()


def renderer(name: str) -> Callable[[Report, Style], str]:
    module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    render: Callable[[Report, Style], str] = module.render
    return render
