"""Writes docs/causes.md from the vocabulary. A test compares the two."""

from __future__ import annotations

from pathlib import Path

from preflight.core.causes import CAUSES, EXIT_CODES

PAGE = Path(__file__).resolve().parent.parent / "docs" / "causes.md"
_HEAD = """# Causes

Each finding has one cause, which decides its verdict. A vendor's error code often brings a more
exact fix than the usual one here. `scripts/causes_page.py` writes this page.

| Cause | Verdict (exit) | Meaning | Usual fix |
|---|---|---|---|
"""


def page() -> str:
    return _HEAD + "".join(
        f"| `{name}` | {c.verdict} ({EXIT_CODES[c.verdict]}) | {c.meaning} | {c.fix} |\n"
        for name, c in CAUSES.items()
    )


if __name__ == "__main__":
    PAGE.write_text(page())
