"""The hosts that a job should avoid, as one line for `srun --exclude`."""

import re

from preflight.core.causes import CAUSES
from preflight.core.fleet import Fleet, name_order, problems_of
from preflight.core.report import Report
from preflight.formats import PLAIN, Style

# A shell and srun will read this, so anything that is not plainly a host's name is left out.
# The suffix in brackets distinguishes two hosts that have the same name.
_NAME = re.compile(r"(\w[\w.-]*)( \(\w+ \d+\))?", re.ASCII)


def _is_to_blame(report: Report) -> bool:
    problems = [check for _, check in problems_of(report)]
    counted = [check for check in problems if check.status != "warn"] or problems  # with --strict
    causes = (CAUSES.get(check.cause or "") for check in counted)
    return not report.ok and any(cause is None or cause.blames_host for cause in causes)


def render(fleet: Fleet, style: Style = PLAIN) -> str:
    found = (_NAME.fullmatch(report.host) for report in fleet.hosts if _is_to_blame(report))
    return ",".join(sorted({name[1] for name in found if name}, key=name_order)) + "\n"
