"""Strict JSON, in ASCII so that it survives any locale. It serves every kind of result."""

import json
from typing import Any

from preflight.formats import PLAIN, Style


def render(result: Any, style: Style = PLAIN) -> str:
    # CI runners obey `##[...]` anywhere in a line. Escaped, it parses to the same text.
    return json.dumps(result.to_dict(), indent=2, allow_nan=False).replace("##", "#\\u0023") + "\n"
