"""What to run on each host, and how to read its answer."""

from __future__ import annotations

import contextlib
import io
import os
import re
import shlex
import sys
import sysconfig
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from preflight.checks import FLEET
from preflight.commands.fleet.report_text import TOO_LARGE, reports_in
from preflight.core import text
from preflight.core.fleet import MAX_REPORT_BYTES, NODE_ALLOCATED, NODE_DRAINED
from preflight.core.report import Report, error_report
from preflight.process.run_context import RunContext

_REPORT_START = re.compile(r'\{\s*"(schema|checks)"')  # the second, if something sorted the keys
_ROUTINE = re.compile(r"^preflight: (\[.*%, )?\d+ s;|: task 0: Exited")


class Launch(NamedTuple):
    """How to start the check on every host."""

    command: Callable[[str], list[str]]  # is given the host's name
    options: list[str]  # for ssh or srun
    fanout: int
    seconds: float  # that one host may take
    context: RunContext
    on_output: Callable[[str, bytes], None] = lambda name, out: None  # when a host has ended
    has_enough: Callable[[], bool] = lambda: False

    def is_over(self) -> bool:
        return self.context.interrupted or self.has_enough()

    def no_answer(self, name: str) -> Report:
        """Make the report of a host that had not answered when we stopped waiting."""
        why = (
            "rank 0 has ended"
            if self.has_enough()
            else f"the time limit of {text.duration(self.seconds)} expired"
        )
        return report_of(
            name, b"", b"", "the run was interrupted" if self.context.interrupted else why
        )


def command_line(program: str, arguments: Sequence[str], timeout: float) -> list[str]:
    """Build the command. It has its own timeout, since it would outlive a dropped connection."""
    words = [*arguments, "--format=json", f"--timeout={timeout:.3f}"]
    # A shell that ssh starts rarely has the user's virtual environment on its path.
    ours = shlex.quote(
        f"{os.path.dirname(os.path.abspath(sys.argv[0]))}:{sysconfig.get_path('scripts')}"
    )
    return ["/bin/sh", "-c", f'PATH="$PATH":{ours}; {program or "preflight"} {shlex.join(words)}']


def reports_of(out: bytes) -> list[Report]:
    """Return the whole reports in a host's output. A login script may have printed before them."""
    output, reports = out.decode(errors="replace"), []
    if start := _REPORT_START.search(output):
        with contextlib.suppress(ValueError):
            for report in reports_in(io.StringIO(output[start.start() :])):
                reports.append(report)
    return reports


def is_unanswered(report: Report) -> bool:
    """Tell whether the check has not run on this host."""
    causes = ("unreachable", NODE_ALLOCATED, NODE_DRAINED)
    return any(check.name == FLEET.name and check.cause in causes for check in report.checks)


def report_of(name: str, out: bytes, err: bytes, ending: str) -> Report:
    """Read a host's answer. It gets the name that was asked for, since hosts may share a name."""
    if len(out) > MAX_REPORT_BYTES:
        return error_report(name, FLEET.name, "bad-report", TOO_LARGE)
    if reports := reports_of(out):
        return replace(reports[0], host=name)
    start = _REPORT_START.search(out.decode(errors="replace"))
    lines = [line for line in err.decode(errors="replace").splitlines() if line.strip()]
    # The last line that is neither a progress line nor srun's own exit message.
    words = [line for line in lines if not _ROUTINE.search(line)][-1:]
    what = "its report was truncated" if start else "no report"
    summary = ": ".join([f"{what}, and {ending}", *(text.clip(line, 200) for line in words)])
    return error_report(name, FLEET.name, "unreachable", summary)
