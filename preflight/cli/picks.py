"""Shows the choice of `pick` and `run`. Standard output belongs to the job, so it uses stderr."""

import sys

from preflight.cli import console
from preflight.cli.outputs import Outputs
from preflight.commands.pick import Pick
from preflight.core.report import all_checks
from preflight.core.severity import verdict_of
from preflight.formats.summary import fold_ids


def show_pick(picked: Pick, outputs: Outputs, verb: str, quiet: bool, with_table: bool) -> None:
    """Write the reports too. Without `with_table`, the table appears only if it has news."""
    failures, checks = outputs.store(picked.report), [c for _, c in all_checks(picked.report)]
    # Even with --quiet, someone has to learn of a bad card. A busy one is normal.
    is_bad = not picked.report.ok or any(verdict_of(c) not in ("healthy", "busy") for c in checks)
    has_warning = any(check.status == "warn" for check in checks)
    if is_bad or (not quiet and (with_table or has_warning)):
        console.err(outputs.render(picked.report, sys.stderr))
    if is_bad or not quiet:
        console.complain(f"{verb} {fold_ids(picked.report.picked) or f'nothing: {picked.reason}'}")
    if failures:
        raise console.OutputError("; ".join(failures))
