"""The metrics that count errors. Only their growth is judged."""

from __future__ import annotations

from preflight.core import text

COUNTER = "_total"  # the end of the name of every such metric
# A healthy PCIe link corrects an error now and then: (at least, and for each minute).
_TOLERATED = {"pcie replays": (80, 1), "pcie-errors corrected": (80, 1)}


def growth(name: str, before: float, now: float, seconds: float) -> str | None:
    """Describe how a counter has grown, or return None if that is no cause for concern."""
    least, per_minute = _TOLERATED.get(name, (0, 0))
    if now - before <= max(least, per_minute * seconds / 60):
        return None
    return f"{name} grew from {before:.0f} to {now:.0f} in {text.duration(max(round(seconds), 1))}"
