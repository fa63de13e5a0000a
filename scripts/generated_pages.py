"""Writes the manual's pages of commands, causes, limits and metrics from their declarations."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from preflight.checks import CHECKS, REGISTRY
from preflight.cli import help_text, typer_app
from preflight.cli.commands import COMMANDS, MAIN
from preflight.core.causes import CAUSES, EXIT_CODES
from preflight.core.limits import LIMITS, Limit
from preflight.core.metrics import METRICS, Metric

DOCS = Path(__file__).resolve().parent.parent / "docs/reference"
_COMMANDS = """# Commands

This page has the `--help` of every command. [Options](options.md) says more about the options that
the commands share. `scripts/generated_pages.py` writes this page.
"""
_CAUSES = """# Causes

Each warning and each failure has one cause. The cause of a failure decides the verdict and the
[exit code](exit-codes.md). If a vendor's error code says more, the report has a more exact fix than
the usual one in this table. `scripts/generated_pages.py` writes this page.

"""
_OTHER_NAMES = """
## Other names in a report

A finding usually has the name of its [check](checks.md). The following names can also appear in a
report. Each row says what a pass means.

"""
_LIMITS = """# Limits and metrics

`scripts/generated_pages.py` writes this page from `preflight/core/limits.py` and `metrics.py`.

## Limits

**No limit has been checked on real hardware.** The tests compare the limits on rates with figures
that others have published for healthy machines. A value beyond a limit only warns, unless its row
says otherwise. A [configuration file](configuration.md#limits) can change each limit.

"""
_METRICS = """
## Metrics

A check's `metrics` in the JSON report are numbers that programs may read.

preflight compares a *rate* (a speed) or a *count* (such as the number of links) with its usual
value. There are four sources of the usual value: the `peers` in the same run, the other hosts in a
`fleet`, the device's own `history`, and a [`baseline`](speed.md#a-baseline).

- Two values are compared only if they come from the same model, and were measured with the same
  settings.
- The usual value is the median of the other values. For `links_up`, and for every count in a
  history, the usual value is the highest one.
- A history needs three earlier rates.
- In a fleet, a rate other than GEMM's needs four devices. It must also be an outlier, with a
  modified z-score above 3.5.
- Rates are not compared on a device that another process uses.

A *counter* counts errors. preflight looks at how much it grows, during a run and from one run to
the next. Any growth gives a warning, unless the table lists limits for that counter.

"""
_SOURCES = {"vendor": "the vendor", "published": "published", "estimate": "our estimate"}


def _table(heads: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    heads = list(heads)
    lines = (f"| {' | '.join(row)} |\n" for row in rows)
    return f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|\n{''.join(lines)}"


def _command_section(name: str, main_blocks: list[str]) -> str:
    """Replace each group of options that is the same as in the main command by its title."""
    blocks = help_text.render(name, typer_app.build(name)).strip().split("\n\n")
    shared = [block.partition(":")[0] for block in blocks if block in main_blocks]
    own = "\n\n".join(block for block in blocks if block not in main_blocks)
    title = "preflight" if name == MAIN else f"preflight {name}"
    section = f"\n## `{title}`\n\n```text\n{own}\n```\n"
    if shared:
        groups = ", ".join(f'"{each}"' for each in shared)
        section += f"\nIt also takes these options of [`preflight`](#preflight): {groups}.\n"
    return section


def _commands_page() -> str:
    main_blocks = help_text.render(MAIN, typer_app.build(MAIN)).strip().split("\n\n")
    sections = (_command_section(name, [] if name == MAIN else main_blocks) for name in COMMANDS)
    return _COMMANDS + "".join(sections)


def _causes_page() -> str:
    causes = (
        (f"`{name}`", f"{c.verdict} ({EXIT_CODES[c.verdict]})", c.meaning, c.fix)
        for name, c in CAUSES.items()
    )
    names = ((f"`{name}`", row.about) for name, row in REGISTRY.items() if name not in CHECKS)
    table = _table(("Cause", "Verdict (exit)", "Meaning", "Usual fix"), causes)
    return _CAUSES + table + _OTHER_NAMES + _table(("Name", "Meaning"), names)


def _limit_row(limit: Limit) -> tuple[str, ...]:
    source = ": ".join(filter(None, (_SOURCES[limit.source], limit.origin)))
    return f"`{limit.name}`", limit.format(limit.default), limit.meaning, source


def _metric_row(metric: Metric) -> tuple[str, ...]:
    limits = [f"{reference}: `{each.name}`" for reference, each in metric.min_share.items()]
    limits += [f"`{each.name}`" for each in metric.tolerated or ()]
    check = "several" if metric.check == "*" else f"`{metric.check}`"
    kind = ", ".join(filter(None, (metric.kind, metric.unit)))
    settings = ", ".join(f"`{name}`" for name in metric.comparable_by)
    return check, f"`{metric.name}`", kind, metric.meaning, settings, "; ".join(limits)


def _limits_page() -> str:
    limits = _table(("Name", "Default", "Meaning", "Source"), map(_limit_row, LIMITS.values()))
    heads = ("Check", "Metric", "Kind", "Meaning", "Same settings", "Limits")
    return _LIMITS + limits + _METRICS + _table(heads, map(_metric_row, METRICS))


def pages() -> dict[Path, str]:
    return {
        DOCS / "commands.md": _commands_page(),
        DOCS / "causes.md": _causes_page(),
        DOCS / "limits.md": _limits_page(),
    }


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content)
